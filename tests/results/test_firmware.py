"""C headers are compiled and run. Their limits must hold the fit's own, and not be much wider."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import tightfit as tf
from tightfit.cli import main
from tightfit.expressions.operations import OPERATIONS
from tightfit.results.firmware import arithmetic, export

COMPILER = shutil.which("cc") or shutil.which("gcc") or shutil.which("clang")
needs_compiler = pytest.mark.skipif(COMPILER is None, reason="there is no C compiler")
COLUMNS = ["value", "lower", "upper", "worst_lower", "worst_upper"]
WAYS = np.array([-1, 1, -1, 1])
BOUND = 0.01
BOUNDED = tf.Bounded(bound=BOUND)
X = np.linspace(0, 4, 41)
ERRORS = np.random.default_rng(0).uniform(-BOUND, BOUND, len(X))


def run(header, *arguments, sides=4):
    """Compile a program that includes the header twice, and give its columns at these arguments."""
    given = ", ".join(f"a[{k}]" for k in range(len(arguments)))
    calls = "".join(f'printf("%.17g ", (double){header.stem}_{name}({given}));' for name in COLUMNS[: 1 + sides])
    source = header.with_name("main.c")
    source.write_text(
        f'#include "{header.name}"\n#include "{header.name}"\n#include <stdio.h>\n'
        f"int main(void) {{ double a[9]; int k = 0;\n"
        f'while (scanf("%lf", a + k) == 1) {{ if (++k == {len(arguments)}) {{ k = 0; {calls} }} }}\nreturn 0; }}\n'
    )
    program = header.with_name("main")
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wdouble-promotion", "-Werror"]
    subprocess.run([COMPILER, *flags, source, "-o", program, "-lm"], check=True)
    text = " ".join(map(repr, np.column_stack(np.broadcast_arrays(*arguments)).astype(float).ravel().tolist()))
    printed = subprocess.run([program], input=text, capture_output=True, text=True, check=True).stdout
    return np.array(printed.split(), float).reshape(-1, 1 + sides)


def beyond(theirs, ours):
    """How far each exported limit lies outside ours, as a share of our width."""
    sides = theirs.shape[1] - 1
    limits = ours[COLUMNS[1 : 1 + sides]].to_numpy()
    return WAYS[:sides] * (theirs[:, 1:] - limits) / np.diff(limits.reshape(len(limits), -1, 2)).repeat(2, 1)[..., 0]


def assert_holds(theirs, ours, typical=0.06):
    outside = beyond(theirs, ours)
    assert outside.min() >= 0
    assert np.median(outside) < typical
    assert np.median(np.abs(theirs[:, 0] - ours["value"]) / (ours["upper"] - ours["lower"])) < typical / 2


def inputs(least, greatest, count=300):
    return np.r_[least, greatest, np.random.default_rng(1).uniform(least, greatest, count)]


@needs_compiler
@pytest.mark.parametrize(
    ("terms", "precision"),
    [
        ("x + I(x**2)", "double"),
        ("bs(x, df=6)", "single"),
        ("cr(x, df=4, constraints='center')", "double"),
        ("poly(x, 3, raw=False)", "single"),
        ("sqrt(x) + scale(x) + I(x**2) + I((x < 1.33) * (x - 1.33)**3)", "single"),
    ],
)
def test_formulas_and_splines_both_ways(terms, precision, tmp_path):
    fit = tf.fit(f"y ~ {terms}", {"x": X, "y": 1 - 2 * X - 0.02 * X**2 + 0.9 * ERRORS}, noise=tf.Uniform(bound=BOUND))
    x = inputs(0, 4)
    ours = fit.predict({"x": x})
    fit.to_c(tmp_path / "probe.h", precision=precision)
    theirs = run(tmp_path / "probe.h", np.r_[x, -1e-3, 4.001, np.nan, np.inf])
    assert_holds(theirs[:-4], ours)
    assert np.isnan(theirs[-4:]).all()

    fit.to_c(tmp_path / "probe.h", precision=precision, inverse=True)
    theirs = run(tmp_path / "probe.h", np.r_[ours["value"], 1.1, -7.4, np.nan, -np.inf])
    found = fit.inverse(ours["value"])
    is_closed = np.isfinite(found[COLUMNS]).all(axis=1).to_numpy()
    assert_holds(theirs[:-4][is_closed], found[is_closed])
    assert (WAYS * theirs[:-4, 1:] >= WAYS * found[COLUMNS[1:]].to_numpy()).all()
    assert np.isnan(theirs[-4:]).all()


@needs_compiler
def test_a_polynomial_of_degree_8_in_single_precision(tmp_path, monkeypatch):
    t = np.linspace(300, 1000, 141)
    data = {"t": t, "mV": (40 * np.sin(t / 900)).round(5)}
    fit = tf.fit("mV ~ poly(t, 8, raw=True)", data, noise=tf.Bounded(bound=6e-6))
    t = inputs(300, 1000, 2000)
    ours = fit.predict({"t": t})
    fit.to_c(tmp_path / "j.h", precision="single", inverse=True)
    assert beyond(run(tmp_path / "j.h", ours["value"]), fit.inverse(ours["value"])).min() >= 0
    fit.to_c(tmp_path / "j.h", precision="single")
    theirs = run(tmp_path / "j.h", t)
    assert beyond(theirs, ours).min() >= 0
    assert (theirs[:, 2] - theirs[:, 1]).max() < 1e-4

    # Without the allowance for rounding the same test fails.
    monkeypatch.setattr(arithmetic.Precision, "rounding", lambda self, size: 1e-20 * size)
    fit.to_c(tmp_path / "j.h", precision="single")
    assert beyond(run(tmp_path / "j.h", t), ours).min() < 0


@needs_compiler
def test_a_jump_and_a_spike_between_the_samples(tmp_path):
    terms = "x + I(1.0 * (x > 2.7)) + I(1.0 * (abs(x - 1.1) < 1e-4))"
    fit = tf.fit(f"y ~ {terms}", {"x": X, "y": X + (X > 2.7) + ERRORS}, noise=BOUNDED)
    fit.to_c(tmp_path / "step.h", precision="single")
    x = np.r_[1.1, 1.10005, 2.7 + np.linspace(-3e-7, 3e-7, 13), inputs(0, 4)]
    assert_holds(run(tmp_path / "step.h", x), fit.predict({"x": x}))


@needs_compiler
def test_an_expression_whose_errors_have_no_bound(tmp_path):
    data = {"x": X, "y": 3 * X**0.7 * np.exp(-0.1 * X) + ERRORS}
    fit = tf.curve_fit("a * x**b * exp(-0.1 * x)", data, "y", start={"a": 2, "b": 1}, noise=tf.Gaussian())
    ours = fit.predict({"x": inputs(0.01, 4)})
    fit.to_c(tmp_path / "power.h", precision="single")
    assert_holds(run(tmp_path / "power.h", inputs(0.01, 4), sides=2), ours)
    assert "worst" not in (tmp_path / "power.h").read_text()
    fit.to_c(tmp_path / "power.h", inverse=True, mean_of=4)
    assert_holds(run(tmp_path / "power.h", ours["value"], sides=2), fit.inverse(ours["value"], mean_of=4))


@needs_compiler
def test_a_deviation_with_a_temperature_and_a_direction_from_a_saved_file(tmp_path):
    rng = np.random.default_rng(2)

    def rows(count):
        T = np.r_[-10, 40, rng.uniform(-10, 40, count - 2)]
        frame = pd.DataFrame({"T": T, "way": rng.choice(["up", "down"], count), "p": np.linspace(0, 4, count)})
        return frame.assign(shown=frame["p"] * (1.01 + 1e-3 * T) + 0.1 * (frame["way"] == "down"))

    data = rows(41)
    fit = tf.fit("I(shown - p) ~ T * p + way", data.assign(shown=data["shown"] + ERRORS), noise=BOUNDED)
    fit.save(tmp_path / "gauge.json", units={"p": "bar"})
    header = tmp_path / "gauge.h"
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(tmp_path / "gauge.json"), "--inverse", "--solve-for", "p", "--output", str(header)])
    assert "p in bar, from 0 to 4" in header.read_text()
    assert "way, as 0 for down, 1 for up" in header.read_text()
    log = rows(100)[2:-2]
    theirs = run(header, np.r_[log["shown"], 2, 2], np.r_[log["T"], 41, 20], np.r_[log["way"] == "up", 0, 2])
    assert_holds(theirs[:-2], fit.apply(log, inverse="shown", solve_for="p"), typical=0.1)
    assert np.isnan(theirs[-2:]).all()


@needs_compiler
def test_times_numbered_groups_and_text_that_would_end_a_comment(tmp_path):
    name = "*/ oops /* ??/ é"
    when = pd.Timestamp("2030-01-01") + pd.to_timedelta(X, unit="D")
    data = {"when": when, "channel": np.resize([10, 2], 41), name: np.resize(["*/\n#error\\", "b", "b"], 41)}
    fit = tf.fit(f"y ~ when * C(channel) + I(`{name}` == 'b')", data | {"y": X + ERRORS}, noise=BOUNDED)
    fit.save(tmp_path / "odd.json", units={"y": "V */ \\"})
    tf.load(tmp_path / "odd.json").to_c(tmp_path / "odd.h")
    assert_holds(run(tmp_path / "odd.h", X * 86400, data["channel"], data[name] == "b"), fit.predict(data))


@needs_compiler
@pytest.mark.parametrize("precision", arithmetic.PRECISIONS.values())
def test_every_operation_is_within_its_bound(precision, tmp_path):
    from tightfit.expressions.graph import Schedule, apply, named

    x = np.random.default_rng(3).uniform(0.1, 0.9, 50)
    binary = ("add", "subtract", "multiply", "gate", "divide", "power", "min", "max", "hypot", "arctan2")
    binary += ("less", "less_equal", "equal")
    first, second = named("x") / 3 + named("x") / 2, 1 - named("x")
    roots = [apply(name, *[first + int(name == "arccosh"), second][: 1 + (name in binary)]) for name in OPERATIONS]
    schedules = [Schedule([root]) for root in roots]
    bodies = [" ".join(arithmetic.statements(schedule, {"x": "x"}, precision)) for schedule in schedules]
    cases = "\n".join(f"if (k == {k}) {{ {body} }}" for k, body in enumerate(bodies))
    function = f"static double all_value(int k, {precision.name} x) {{ {cases} return 0; }}"
    (tmp_path / "all.h").write_text(f"#pragma once\n#include <math.h>\n{function.replace('double', precision.name, 1)}")
    theirs = run(tmp_path / "all.h", np.arange(len(roots)).repeat(len(x)), np.tile(x, len(roots)), sides=0)
    box = {"x": arithmetic.RoundedRange(x - 1e-6, x + 1e-6, precision.rounding(x))}
    for schedule, computed in zip(schedules, theirs.reshape(-1, len(x)), strict=True):
        bound = arithmetic.rounding_bound(schedule, box, precision).error
        assert (np.abs(computed - export.exact_values(schedule, {"x": x})) <= bound).all()
        assert bound.max() < 100 * precision.roundoff


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"precision": "half"}, "precision must be"),
        ({"name": "a-b"}, "name must be"),
        ({"inverse": "y"}, "True or False"),
        ({"mean_of": 3}, "Add inverse=True"),
        ({"inverse": True}, "turns"),
        ({"precision": "single"}, "cannot resolve x"),
    ],
)
def test_refusals_write_nothing(options, cause, tmp_path):
    fit = tf.fit("y ~ I((x - 1000002)**2)", {"x": 1e6 + X, "y": (X - 2) ** 2}, noise=BOUNDED)
    with pytest.raises(tf.InputError, match=cause):
        fit.to_c(tmp_path / "probe.h", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("noise", [tf.Gaussian(sd=BOUND), BOUNDED])
def test_a_saved_file_has_the_covariance_and_the_units(noise, tmp_path):
    tf.fit("y ~ x", {"x": X, "y": X + ERRORS}, noise=noise).save(tmp_path / "a.json", units={"y": "mV"})
    tf.load(tmp_path / "a.json").save(tmp_path / "b.json", units={"x": "°C"})
    content = json.loads((tmp_path / "b.json").read_text())["content"]
    assert content["unit_names"] == {"y": "mV", "x": "°C"}
    if noise is BOUNDED:
        assert content["parameters"]["covariance"] is None
    else:
        design = np.column_stack([X**0, X])
        np.testing.assert_allclose(content["parameters"]["covariance"], BOUND**2 * np.linalg.inv(design.T @ design))
