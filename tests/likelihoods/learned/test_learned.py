"""The default noise model: what it finds, and how it answers."""

import numpy as np
import pytest
from references.sampling import covers, simulated
from scipy import stats

import tightfit as tf
from benchmarks.studies.learned import Case, cycled, drift, gaussian, ramp, scattered, uniform
from tightfit.cli.commands.demo import FORMULA, TYPE_J
from tightfit.likelihoods.learned import structures


def line_of(case, seed=0, **options):
    return tf.fit("y ~ x", {"x": case.X[:, 1], "y": case.record(seed)[0]}, **options)


def half_widths(table):
    return (table["upper"] - table["lower"]).to_numpy() / 2


@pytest.mark.parametrize(
    ("X", "errors", "words"),
    [
        (scattered(500, 2), uniform, "close to uniform"),
        (scattered(500, 2), lambda rng, m: rng.exponential(size=m) - 1, "skewed"),
        (ramp(300, 2), lambda rng, m: drift(rng, m, 0.7), "correlated from row to row"),
        (ramp(300, 2), lambda rng, m: uniform(rng, m) * np.linspace(0.05, 1, m), "larger in some rows"),
        (cycled(8, 10), lambda rng, m: gaussian(rng, m) + 5 * np.tile(gaussian(rng, 8), 10), "at each set-point"),
    ],
)
def test_the_summary_says_what_was_found(X, errors, words):
    assert words in " ".join(line_of(Case("", X, errors)).summary().split())
    assert words not in " ".join(line_of(Case("", X, gaussian)).summary().split())


def test_a_missing_term_is_flagged():
    x, y = scattered(500, 2)[:, 1], uniform(np.random.default_rng(0), 500)
    assert "misses something" not in " ".join(tf.fit("y ~ x", {"x": x, "y": y}).summary().split())
    assert "misses something" in " ".join(tf.fit("y ~ x", {"x": x, "y": y + x**2}).summary().split())


def test_set_points_are_seen_through_the_scatter_of_a_measured_input():
    rng = np.random.default_rng(0)
    x = np.tile(np.arange(8.0), 10) + 0.002 * gaussian(rng, 80)
    y = x + 0.01 * gaussian(rng, 80) + 0.05 * np.tile(gaussian(rng, 8), 10)
    assert "at each set-point" in " ".join(tf.fit("y ~ x", {"x": x, "y": y}).summary().split())


def test_each_flag_narrows_what_it_should():
    case = Case("", scattered(300, 3), uniform)
    plain, symmetric = (
        np.median([case.widths(seed, tf.Learned(symmetric=flag)) for seed in range(9)], axis=0)
        for flag in (False, True)
    )
    assert symmetric[0] < 0.5 < 0.95 < plain[0]
    repeats = Case("", cycled(4, 10), gaussian)
    assert repeats.widths(0, tf.Learned(independent=True)).max() < 1.1 < repeats.widths(0).min()
    with pytest.raises(tf.InputError, match="True or False"):
        tf.Learned(symmetric="no")


def test_independent_gaussian_errors_of_one_size_get_the_t_interval():
    y = gaussian(np.random.default_rng(1), 8)
    found = tf.estimate(np.ones(8), y - y[::-1], noise=tf.Learned(independent=True))
    assert found.radius == pytest.approx(stats.t.ppf(0.975, 7) * stats.sem(y - y[::-1]), rel=0.03)


def test_an_indicator_that_repeats_gets_half_a_step():
    x = np.tile([0.0, 25, 50, 75, 100], 3)
    fit = tf.fit("y ~ x", {"x": x, "y": np.round(x + 0.14, 1)})
    assert 0.05 <= half_widths(fit.table())[0] < 0.08
    assert "grid of step 0.1." in " ".join(fit.summary().split())
    assert fit.conformity("Intercept", upper=0.12).probability < 0.9


@pytest.mark.parametrize(("reading", "step"), [(1005, 5), (2.4463, 5 / 1023), (7.3, 0.1), (np.pi, 0.01), (0, 1)])
def test_readings_that_are_all_equal_are_refused_until_their_step_is_stated(reading, step):
    data = {"x": np.arange(30.0), "y": [reading] * 30}
    with pytest.raises(tf.InputError, match="resolution"):
        tf.fit("y ~ 1", data)
    with pytest.raises(tf.InputError, match="resolution"):
        tf.curve_fit("a + b * x", data, "y", start={"a": 1, "b": 1})
    stated = tf.fit("y ~ 1", data, noise=tf.Rounded(step=step) + tf.Gaussian())
    assert half_widths(stated.table()) == pytest.approx(step / 2, rel=0.1)


@pytest.mark.parametrize("step", [0.02, 0.0625, 0.25, 2, 5, 20, 500, 5 / 1023, 3.3 / 4096])
def test_steady_set_points_get_the_coarsest_usual_step_that_they_fit(step):
    x = np.tile(np.arange(1.0, 5), 5)
    true = step * (201 * x + 0.45)
    fit = tf.fit("y ~ x", {"x": x, "y": (step * np.round(true / step)).round(4 if step > 0.001 else 5)})
    assert f"grid of step {step:.6g}." in " ".join(fit.summary().split())
    assert covers(fit.estimate, step * np.array([0.45, 201]))


def test_a_rounded_table_gets_tight_limits_with_no_options():
    t = np.arange(-210, 761)
    table = {"t_degC": t, "emf_mV": np.polynomial.polynomial.polyval(t, TYPE_J).round(3)}
    ours, squares = (tf.fit(FORMULA, table, noise=noise) for noise in (tf.Learned(), tf.Gaussian()))
    assert covers(ours.estimate, np.array(TYPE_J))
    assert np.median(half_widths(ours.table()) / half_widths(squares.table())) < 0.32


def test_a_curve_that_is_a_line_gets_the_limits_of_the_line():
    x = np.linspace(0, 1, 120)
    for case in (Case("", ramp(120, 2), uniform), Case("", ramp(120, 2), lambda rng, m: 0 * x, step=1.0)):
        curve = tf.curve_fit("a + b * x", {"x": x}, case.record(0)[0], bounds={"a": (0, 99), "b": (0, 99)})
        assert half_widths(curve.table()) == pytest.approx(half_widths(line_of(case).table()), rel=0.08)


def test_further_readings_have_the_size_of_their_own_place():
    rng, x = np.random.default_rng(0), np.geomspace(1, 1000, 200)
    fit = tf.fit("y ~ x", {"x": x, "y": x * (1 + 0.01 * gaussian(rng, 200))})
    places = np.array([2.0, 50, 900])
    assert half_widths(fit.new_reading({"x": places})) / places == pytest.approx(0.021, rel=0.25)
    assert half_widths(fit.inverse(places)) / places == pytest.approx(0.021, rel=0.25)


@pytest.mark.parametrize("risk", [1e-4, 1e-7])
def test_small_risks_are_reached_and_are_no_tighter_than_the_draws(risk):
    case = Case("", scattered(200, 3), uniform)
    problem = tf.Problem(case.X, case.record(0)[0])
    found, draws = problem.estimate(risk), problem.sample(400_000)
    outside = (np.abs(draws - found.center).max(axis=1) > found.radius).sum()
    assert outside <= stats.binom.ppf(0.99, len(draws), risk)
    assert found.radius > problem.estimate(0.01).radius
    assert np.isfinite(line_of(case, risk=risk).band({"x": [0.0, 1.0]})["upper"]).all()


def test_outliers_are_left_out_before_the_grid_is_sought():
    case = Case("", ramp(200, 2), lambda rng, m: 0 * gaussian(rng, m), step=1.0, slope=3700)
    y, truth = case.record(0)
    y[[5, 90]] += [40.37, -17.1]
    fit = tf.fit("y ~ x", {"x": case.X[:, 1], "y": y}, outliers=2)
    assert covers(fit.estimate, truth)
    assert "grid of step 1." in " ".join(fit.summary().split())


def test_a_bound_adds_the_guarantee_and_keeps_the_draws_in_the_set():
    X, y, truth = simulated(3, 200, 1)
    problem = tf.Problem(X, y, noise=tf.Learned(bound=0.5))
    found, worst = problem.estimate(), tf.Problem(X, y, noise=tf.Bounded(bound=0.5)).worst_case()
    assert found.worst_case.upper.tolist() == worst.upper.tolist()
    assert (found.upper <= worst.upper).all()
    assert covers(found, truth)
    assert problem.set.contains(problem.sample(500)).all()


def test_prior_limits_exact_fits_and_too_few_rows():
    X, y, truth = simulated(3, 200, 2)
    assert (tf.estimate(X, y, bounds=(truth, None)).lower >= truth).all()
    assert tf.estimate(X, X @ truth).radius < 1e-12
    assert covers(tf.estimate(np.ones(200), np.repeat([4, 5, 6], [20, 160, 20])), [5.04])
    with pytest.raises(tf.InputError, match="nothing to show the size"):
        tf.estimate(X[:3], y[:3])


@pytest.mark.parametrize("formula", ["y ~ 1", "I(y - 2) ~ 1", "I(y - ref) ~ 1"])
@pytest.mark.parametrize("cell", ["10.0", "2.4460", "10"])
def test_trailing_zeros_in_a_file_do_not_show_the_step_of_one_reading(cell, formula, tmp_path):
    (tmp_path / "steady.csv").write_text("\n".join(["ref,y", *[f"2.5,{cell}"] * 10]))
    with pytest.raises(tf.InputError, match="resolution"):
        tf.fit(formula, tmp_path / "steady.csv")


@pytest.mark.parametrize(
    ("formula", "lines", "step"),
    [("y ~ 1", ["0,10.00", "0,10.10"], 0.1), ("y ~ x", ["1,10.00", "2,20.00", "3,30.00"], 0.05)],
)
def test_trailing_zeros_in_a_file_limit_the_step_of_several(formula, lines, step, tmp_path):
    (tmp_path / "steady.csv").write_text("\n".join(["x,y", *lines * 10]))
    assert f"grid of step {step}." in " ".join(tf.fit(formula, tmp_path / "steady.csv").summary().split())


@pytest.mark.parametrize("size", [0, 0.5], ids=["white", "drift"])
def test_the_shortcut_for_many_parameters_gives_about_the_same_limits(size, monkeypatch):
    case = Case("", scattered(1000, 45), lambda rng, m: gaussian(rng, m) + size * drift(rng, m, 0.95))
    quick = case.widths(0)
    monkeypatch.setattr(structures, "MANY_PARAMETERS", 500)
    assert quick == pytest.approx(case.widths(0), rel=0.15)


@pytest.mark.parametrize("formula", ["I(dut - ref) ~ ref", "I(ref - dut) ~ ref", "I(dut - ref) ~ 1"])
@pytest.mark.parametrize("reference", [[0, 25, 50, 75, 100], [0.031, 25.033, 50.029, 75.032, 100.034]])
def test_a_deviation_keeps_the_step_of_its_instrument(formula, reference):
    reference = np.tile(np.array(reference, float), 3)
    fit = tf.fit(formula, {"ref": reference, "dut": np.round(reference + 0.29, 1)})
    assert "grid of step 0.1." in " ".join(fit.summary().split())
    assert half_widths(fit.table())[0] > 0.04


def test_nominal_values_are_not_taken_for_a_coarse_instrument():
    nominal = np.arange(30.0)
    data = {"ref": nominal, "dut": np.round(nominal + 0.01 * gaussian(np.random.default_rng(0), 30), 4)}
    assert half_widths(tf.fit("I(ref - dut) ~ 1", data).table())[0] < 0.01


def test_a_steady_converter_whose_counts_happen_to_be_evenly_spaced_is_not_taken_to_be_exact():
    counts = np.tile(np.arange(5), 4)
    with pytest.raises(tf.InputError, match="resolution"):
        tf.fit("y ~ x", {"x": counts, "y": 7 * counts * 5 / 1023})


def test_too_few_rows_of_a_transformed_reading_ask_for_its_own_errors():
    formula, data = "I(1/T) ~ log(R) + I(log(R)**3)", {"R": [28000, 9000, 1500], "T": [275.0, 300.0, 345.0]}
    with pytest.raises(tf.InputError, match="--input-noise T="):
        tf.fit(formula, data)
    advised = tf.fit(formula, data, noise=tf.Uniform(bound=0), input_noise={"T": tf.Gaussian(sd=0.01)})
    assert half_widths(advised.predict(data)) == pytest.approx(0.0196 / np.square(data["T"]), rel=0.05)
