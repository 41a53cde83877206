"""What a report says, read back from its HTML."""

import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tightfit as tf
from tightfit.reporting import page
from tightfit.results.report.calibration import CalibrationTables
from tightfit.results.report.fit_report import cover_for

REFERENCE = np.repeat([0.0, 20, 40, 60, 80, 100], 2)
READING = 0.5 + 1.002 * REFERENCE + np.random.default_rng(0).uniform(-0.05, 0.05, 12)
DATA = {"t": REFERENCE, "shown": READING}
CORRECTIONS = "Corrections from the fitted curve"


class Report(HTMLParser):
    """The visible text, the tags, and each section's table by its heading."""

    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.words = []
        self.tables = {}
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(" ".join(self.words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")

    def handle_data(self, data):
        if not data.strip() or self.lasttag in ("style", "pre"):
            return
        self.words.append(data)
        if self.lasttag == "h2":
            self.rows = self.tables[data] = []
        elif self.lasttag in ("td", "th"):
            self.rows[-1][-1] = " ".join(data.split())


@pytest.fixture
def report(tmp_path, monkeypatch):
    """Writes a report and reads it back. Only one test needs the figures, which take most of the time."""

    def written(result, figures=False, **options):
        if not figures:
            monkeypatch.setattr(page, "_images", lambda draw: ["", ""])
        result.report(tmp_path / "report.html", **options)
        return Report(tmp_path / "report.html")

    return written


@pytest.fixture(scope="module")
def fit():
    return tf.fit("shown ~ t", DATA, noise=tf.Gaussian())


def test_corrections_and_uncertainties_are_those_of_least_squares(fit, report):
    header, *rows = report(fit, units={"t": "°C", "shown": "°C"}).tables[CORRECTIONS]
    assert header == ["Reference (t) / °C", "Correction / °C", "Expanded uncertainty / °C"]
    t, correction, expanded = np.array(rows, float).T
    line = stats.linregress(REFERENCE, READING)
    exact = t - (line.intercept + line.slope * t)
    half = stats.t(10).ppf(0.975) * line.stderr * np.sqrt(REFERENCE.var() + (t - REFERENCE.mean()) ** 2)
    assert t.tolist() == [0, 20, 40, 60, 80, 100]
    assert (np.abs(correction - exact) + half <= expanded).all()
    assert (expanded < 1.1 * half).all()


def test_the_correction_keeps_its_sign_when_the_reference_is_the_response(report):
    for name, options in (("reference", {}), ("t_ref", {}), ("t", {"reference_column": "t"})):
        fit = tf.fit(f"{name} ~ shown", {name: REFERENCE, "shown": READING}, noise=tf.Gaussian())
        tables = report(fit, **options).tables
        header, first, *_ = tables["Calibration points"]
        assert header[0].startswith("Reference")
        assert float(first[2]) == pytest.approx(0.5, abs=0.05)
        assert float(tables[CORRECTIONS][1][1]) == pytest.approx(-0.5, abs=0.05)


def test_unlike_quantities_are_never_subtracted(fit, report):
    volts = tf.fit("mV ~ t", {"t": REFERENCE, "mV": READING / 20}, noise=tf.Gaussian())
    for found in (report(volts), report(fit, units={"t": "kPa", "shown": "Ω"})):
        assert max(abs(float(row[2])) for row in found.tables["Calibration points"][1:]) < 0.05
        assert CORRECTIONS not in found.tables


def test_correlations_are_those_of_least_squares(fit, report):
    _, intercept, slope = report(fit).tables["Standard uncertainties and correlations"]
    line = stats.linregress(REFERENCE, READING)
    assert float(intercept[1]) == pytest.approx(line.intercept_stderr, rel=0.01)
    assert float(slope[2]) == pytest.approx(-REFERENCE.mean() / np.sqrt((REFERENCE**2).mean()), abs=1e-3)


def test_the_coverage_probability_is_stated_once(report):
    fit = tf.fit("shown ~ t", DATA, noise=tf.Uniform(bound=0.05), risk=0.0455)
    found = report(fit, conformity=fit.conformity("t", lower=1, upper=1.01))
    body, details = found.text.split("Technical details")
    assert found.text.count("95.45") == 1
    assert "confidence" in details
    assert "confidence" not in body + fit.summary()
    assert "Decision rule. Guarded acceptance" in body
    assert found.tables["Conformity: pass"][1][2] == "1 to 1.01"


def test_nothing_is_said_about_what_is_not_there(fit, report):
    assert not re.search("guaranteed l|deciding|Instrument|Operator|Decision|every other", report(fit).text, re.I)
    bounded = report(tf.fit("shown ~ t", DATA, noise=tf.Bounded(bound=0.05))).text
    assert not re.search("probability|uncertaint|correlation|draws", bounded, re.I)
    assert "whole curve" not in report(tf.fit("shown ~ C(t)", DATA, noise=tf.Gaussian())).text


def test_further_tables_show_each_status(fit, report):
    rows = report(fit, tables={"inverse readings": fit.inverse([50, None, 105])}).tables["Inverse readings"]
    assert [row[-1] for row in rows] == ["status", "ok", "blank", "outside range"]
    assert float(rows[1][1]) == pytest.approx(49.4, abs=0.05)


def test_a_users_text_stays_text(report):
    text = '<script>"&$x^$</script>'
    fit = tf.fit(f"shown ~ `{text}`", {text: REFERENCE, "shown": READING}, noise=tf.Bounded(bound=0.05))
    options = dict.fromkeys(["title", "instrument", "reference", "date", "operator"], text)
    found = report(fit, figures=True, fields={text: text}, units={"shown": text}, **options)
    assert "script" not in found.tags
    assert found.tags.count("style") == 1
    assert found.tags.count("img") == 4
    assert all(f"{name} {text}" in found.text for name in ("Instrument", "Reference", "Date", "Operator"))


@pytest.mark.parametrize(
    "options",
    [
        {"units": {"z": "V"}},
        {"units": "V"},
        {"tables": [1]},
        {"conformity": 1},
        {"serial": 1},
        {"reference_column": "z"},
        {"direction": "z"},
        {"series": [1, 2]},
    ],
)
def test_a_wrong_option_is_named(fit, report, options):
    with pytest.raises(tf.InputError, match=next(iter(options))):
        report(fit, **options)


def test_a_loaded_fit_writes_the_same_report(fit, report, tmp_path):
    fit.save(tmp_path / "fit.json")
    assert report(tf.load(tmp_path / "fit.json")).text.split("Written")[0] == report(fit).text.split("Written")[0]


@pytest.mark.parametrize("formula", ["shown ~ 1", "shown ~ t + I(t**2) + side", "log(shown + 1) ~ when"])
def test_any_table_gets_its_points(formula, report):
    when = np.datetime64("2026-01-01") + np.arange(12).astype("m8[h]")
    fit = tf.fit(formula, DATA | {"side": ["a", "b"] * 6, "when": when}, noise=tf.Gaussian())
    assert len(report(fit).tables["Calibration points"]) == (2 if formula == "shown ~ 1" else 13)


def test_one_report_for_a_run(report):
    run = {"unit": np.repeat(["A", "B", "C"], 2), "y": [0.02, 0.04, 0.31, 0.29, 0.0, np.nan]}
    fits = tf.fit("y ~ 1", run, by="unit", noise=tf.Uniform(bound=0.05))
    found = report(
        fits, figures=True, conformity=fits.conformity("Intercept", lower=-0.1, upper=0.1), operator="Bench 2"
    )
    rows = found.tables["Conformity: 1 pass, 1 inconclusive, 1 fail"]
    assert [row[:2] for row in rows[1:]] == [["B", "fail"], ["C", "inconclusive"], ["A", "pass"]]
    assert "unit C: 'y' is blank" in found.text
    assert found.text.count("95 %") == 1
    nothing = tf.fit("y ~ 1", run, by="unit", noise=tf.Uniform(bound=0.001))
    assert "0 of 3" in report(nothing, conformity=nothing.conformity("Intercept", upper=1)).text


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("I(shown - t) ~ t", {}),
        ("I(t - shown) ~ t", {}),
        ("I(ref - shown) ~ shown", {}),
        ("I(t - shown) ~ shown", {"reference_column": "t"}),
    ],
)
def test_a_fitted_deviation_gives_the_same_corrections(formula, options, report):
    fit = tf.fit(formula, DATA | {"ref": REFERENCE}, noise=tf.Gaussian())
    tables = report(fit, units={"shown": "°C"}, **options).tables
    observed = np.array(tables["Calibration points"][1:], float)[:, 2]
    assert observed == pytest.approx((READING - REFERENCE).reshape(6, 2).mean(axis=1), abs=0.005)
    header, *rows = tables[CORRECTIONS]
    assert header[1] == "Correction / °C"
    at, correction, _ = np.array(rows, float).T
    assert correction == pytest.approx(-0.5 - 0.002 * at, abs=0.04)


def test_an_unreadable_reading_shows_its_text(fit, report):
    rows = report(fit, tables={"inverse": fit.inverse([50.5, "OVLD"])}).tables["Inverse"]
    assert [(row[0], row[-1]) for row in rows[1:]] == [("50.5", "ok"), ("OVLD", "unreadable")]


def test_a_count_of_one_is_singular():
    assert "1 reading, 1 parameter," in tf.fit("y ~ 1", {"y": [2.0]}, noise=tf.Bounded(bound=1)).summary()


def columns(table):
    header, *rows = table
    return dict(zip(header, np.array(rows, float).T, strict=True))


def pt100(rng):
    """Eight baths, each read five times. The baths wander a little."""
    t = np.repeat([-40, -20, 0, 30, 60, 100, 150, 200], 5) + rng.normal(0, 0.01, 40)
    R = 100 + 0.39083 * t - 5.775e-5 * t**2 + rng.normal(0, 0.001, 40)
    return {"t": t.round(4), "R": R.round(3)}


def test_a_pt100_has_a_row_for_each_bath_in_millikelvin(report):
    data = pt100(np.random.default_rng(0))
    reference = tf.Shared(tf.Gaussian(sd=0.005), name="reference")
    fit = tf.fit("R ~ t + I(t**2)", data, noise=tf.Rounded(step=0.001) + tf.Gaussian(), input_noise={"t": reference})
    found = report(fit, units={"t": "°C", "R": "Ω"}, fields={"Certificate": "27-1"})
    table = columns(found.tables["Calibration points"])
    assert table["Reference (t) / °C"] == pytest.approx(data["t"].reshape(8, 5).mean(axis=1), abs=1e-4)

    curve = np.polynomial.Polynomial.fit(data["t"], data["R"], 2)
    slope = curve.deriv()(table["Reference (t) / °C"])
    residuals = (data["R"] - curve(data["t"])).reshape(8, 5)
    variances = residuals.var(axis=1, ddof=1)
    standard = 1000 * np.sqrt(0.005**2 + (0.001**2 / 12 + np.maximum(variances, variances.mean())) / slope**2)
    assert table["Error / mK"] == pytest.approx(1000 * residuals.mean(axis=1) / slope, abs=0.51)
    assert table["Expanded uncertainty / mK"] / table["k"] == pytest.approx(standard, rel=0.01)
    assert (table["k"] >= 1.96).all()

    body, _ = found.text.split("Technical details")
    assert not re.search(r"\*\*|~|\w=|I\(|Gaussian\(|Rounded\(|Shared\(", body)
    assert "relate only to the items" in body
    assert found.text.count("End of the report") == 1
    budget = next(rows for heading, rows in found.tables.items() if heading.startswith("Uncertainty budget"))
    assert [row[0] for row in budget[1:]] == ["resolution", "reference", "repeatability", "combined"]


@pytest.mark.parametrize("formula", ["shown ~ bar", "shown ~ bar + direction", "I(shown - bar) ~ bar"])
def test_hysteresis_and_reproducibility_are_shown_and_counted(formula, report):
    bar = np.tile([0.0, 2, 4, 6], 8)
    direction = np.tile(np.repeat(["up", "down"], 8), 2)
    series = np.repeat([1, 2], 16)
    lag = np.where(direction == "down", np.tile([0, 0.06, 0.08, 0], 8), 0)
    shown = (bar + lag + 0.02 * (series == 2) + np.tile(np.repeat([0, 0.01], 4), 4)).round(2)
    fit = tf.fit(formula, {"bar": bar, "shown": shown, "direction": direction}, noise=tf.Gaussian())
    labels = {"series": series} if "direction" in formula else {"series": series, "direction": direction}
    table = columns(report(fit, **labels).tables["Calibration points"])
    assert table["Hysteresis"].tolist() == [0, 0.06, 0.08, 0]
    assert table["Reproducibility"].tolist() == [0.02] * 4
    assert table["Error"].tolist() == [0.015, 0.045, 0.055, 0.015]
    standard = np.sqrt((0.01**2 + 0.02**2 + table["Hysteresis"] ** 2) / 12 + 0.01**2 / 2)
    assert table["Expanded uncertainty"] / table["k"] == pytest.approx(standard, rel=0.01)


@pytest.mark.parametrize("step", [0.01, 0.05, 0.2])
def test_the_resolution_counts_although_every_repeat_agrees(step, report):
    shown = ((REFERENCE * 1.0033 + 0.4) / step).round() * step
    fit = tf.fit("shown ~ t", {"t": REFERENCE, "shown": shown}, noise=tf.Gaussian())
    table = columns(report(fit).tables["Calibration points"])
    assert table["Expanded uncertainty"] / table["k"] == pytest.approx(step / 12**0.5, rel=0.01)


def test_the_uncertainty_of_a_point_covers_its_true_error_and_would_not_without_the_reference():
    rng = np.random.default_rng(0)
    t = np.repeat([0.0, 50, 100], 2)
    covered = {"stated": 0, "left out": 0}
    for _ in range(20):
        data = {"t": t + rng.normal(0, 0.02), "shown": (t + 0.1 + rng.normal(0, 0.004, 6)).round(3)}
        for case, sd in zip(covered, (0.02, 1e-6), strict=True):
            fit = tf.fit(
                "shown ~ t", data, noise=tf.Gaussian(sd=0.006) + tf.Shared(tf.Gaussian(sd=sd), name="reference")
            )
            tables = CalibrationTables(fit.model, fit.solution, cover_for(fit.model), None, {})
            printed = tables.middle_budget().printed
            covered[case] += abs(float(printed.value) - 0.1) <= float(printed.expanded)
    assert covered["left out"] < stats.binom(20, 0.95).ppf(0.001) <= covered["stated"]


def test_a_thermistor_has_its_errors_in_the_unit_of_the_reference_behind_its_response(report):
    T = np.repeat([273.15, 298.15, 323.15, 348.15], 3)
    R = (1e4 * np.exp(3900 * (1 / (T + np.random.default_rng(0).normal(0, 0.01, 12)) - 1 / 298.15))).round(1)
    fit = tf.fit("I(1 / T) ~ log(R)", {"T": T, "R": R}, noise=tf.Gaussian())
    table = columns(report(fit, reference_column="T", units={"T": "K"}).tables["Calibration points"])
    errors = 1 / np.polynomial.Polynomial.fit(np.log(R), 1 / T, 1)(np.log(R)) - T
    assert table["Error / mK"] == pytest.approx(1000 * errors.reshape(4, 3).mean(axis=1), abs=0.51)


def test_labels_for_rows_that_were_not_fitted_are_refused_with_what_to_pass(report):
    data = pd.DataFrame(DATA | {"way": ["up", "down"] * 6})
    fit = tf.fit("shown ~ t", data, noise=tf.Gaussian(), where="t > 0")
    with pytest.raises(tf.InputError, match=re.escape("direction=data.loc[fit.residuals.index, 'way']")):
        report(fit, direction=data["way"])
    table = columns(report(fit, direction=data.loc[fit.residuals.index, "way"]).tables["Calibration points"])
    assert table["Hysteresis"] == pytest.approx(np.abs(READING[2::2] - READING[3::2]), abs=1e-3)


def test_a_budget_names_the_gain_and_the_offset_of_a_datasheet(report):
    bridge = tf.Shared(tf.Uniform(bound=tf.Datasheet("0.003 % of reading + 0.001")), name="bridge")
    found = report(tf.fit("shown ~ t", DATA, noise=tf.Gaussian() + bridge))
    budget = next(rows for heading, rows in found.tables.items() if heading.startswith("Uncertainty budget"))
    assert [row[0] for row in budget if "bridge" in row[0]] == ["bridge gain", "bridge offset"]
