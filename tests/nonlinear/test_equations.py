"""Differential equations in `curve_fit` answer as their closed forms do."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import tightfit as tf

T = np.array([0.2, 0.5, 1, 1.5, 2, 3, 4, 5])
BOUND = 0.05
#: Every error is at its bound, so the truth is on the edge of the set.
SIGNS = np.array([1, 1, -1, 1, 1, 1, 1, 1])
DECAY = {"t": T, "y": 3 * np.exp(-0.7 * T) + np.random.default_rng(0).uniform(-BOUND, BOUND, len(T))}
EQUATIONS = {"derivatives": {"x": "-k * x"}, "initial": {"x": "a"}}
BOUNDS = {"a": (1, 10), "k": (0.2, 2)}
BOUNDED = tf.Bounded(bound=BOUND)


def both(data=DECAY, **options):
    options = {"bounds": BOUNDS, "budget": 1} | options
    return tf.curve_fit("x", data, "y", **EQUATIONS, **options), tf.curve_fit("a * exp(-k * t)", data, "y", **options)


def assert_alike(ours, closed, share=0.03):
    limits = ["lower", "upper", "worst_lower", "worst_upper"]
    width = (closed["upper"] - closed["lower"]).to_numpy()[:, None]
    np.testing.assert_allclose(ours[limits] / width, closed[limits] / width, atol=share, rtol=0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"noise": tf.Uniform(bound=BOUND)},
        {"noise": BOUNDED, "outliers": 1},
        {"noise": BOUNDED + tf.Shared(tf.Bounded(bound=0.02))},
        {"noise": BOUNDED, "constraints": ([[1, 1]], [3.7])},
        {"noise": tf.Gaussian(sd=0.03), "input_noise": {"t": tf.Gaussian(sd=0.01)}},
    ],
    ids=["default", "uniform", "outliers", "shared", "constraints", "errors in time"],
)
def test_limits_are_those_of_the_closed_form(options):
    ours, closed = both(**options)
    assert_alike(ours.table(), closed.table(), share=0.05)


def test_the_questions_are_answered_as_for_the_closed_form(tmp_path):
    ours, closed = both(noise=BOUNDED, budget=1)
    new = {"t": [6, 0, 2.5]}
    assert_alike(ours.predict(new), closed.predict(new))
    ours.save(tmp_path / "fit.json")
    pd.testing.assert_frame_equal(tf.load(tmp_path / "fit.json").predict(new), ours.predict(new))
    with pytest.raises(tf.InputError, match="undefined"):
        ours.predict({"t": [-1]})


def test_dates_count_from_the_first_of_each_experiment():
    seconds = np.r_[0, T]
    days = [pd.Timestamp(day) + pd.to_timedelta(seconds, "s") for day in ("2026-03-01", "2026-03-05")]
    data = {"t": days[0].append(days[1]), "run": np.repeat(["A", "B"], 9), "y": np.tile(3 * np.exp(-0.7 * seconds), 2)}
    fit = tf.curve_fit("x", data, "y", **EQUATIONS, experiments="run", bounds=BOUNDS, noise=tf.Bounded(bound=1e-3))
    np.testing.assert_allclose(fit.params, [3, 0.7], rtol=1e-3)


def lag_response(t, u, gain, tau, delay):
    """The sum of the responses to each step of the input."""
    since = (t[:, None] - t - delay).clip(0)
    return gain * (1 - np.exp(-since / tau)) @ np.diff(u, prepend=0)


TIMES = np.cumsum(np.random.default_rng(1).uniform(0.3, 1, 24))
DRIVE = np.repeat([0, 1, -0.5, 2], 6)
LAG = {"derivatives": {"x": "(K * delayed(u, L) - x) / tau"}, "initial": {"x": 0}}
RECORD = {"t": TIMES, "u": DRIVE, "y": lag_response(TIMES, DRIVE, 2, 1.5, 0.8)}


def test_a_delay_that_may_be_zero_has_no_negative_limit():
    y = lag_response(TIMES, DRIVE, 2, 1.5, 0.02) + np.random.default_rng(0).normal(0, 0.05, len(TIMES))
    stated = {"derivatives": {"x": "(2 * delayed(u, L) - x) / 1.5"}, "initial": {"x": 0}, "noise": tf.Gaussian()}
    limits = tf.curve_fit("x", RECORD, y, **stated, start={"L": 0.1}).table().loc["L"]
    assert 0 == limits["worst_lower"] <= limits["lower"] < 0.02 < limits["upper"]
    with pytest.raises(tf.InputError, match="cannot be negative, as L would be"):
        tf.curve_fit("x", RECORD, y, **stated, start={"L": -0.1})


def test_a_delay_is_fitted_with_its_true_sensitivities_and_no_guarantee():
    bounds = {"K": (1, 4), "tau": (0.5, 5), "L": (0, 2)}
    y = RECORD["y"] + np.random.default_rng(0).uniform(-0.01, 0.01, len(TIMES))
    fit = tf.curve_fit("x", RECORD, y, **LAG, bounds=bounds, noise=tf.Uniform(bound=0.01))
    assert ((fit.table()["lower"] < [2, 1.5, 0.8]) & (fit.table()["upper"] > [2, 1.5, 0.8])).all()
    assert "a fitted delay (L) cannot be bounded" in " ".join(fit.notes())
    truth = np.array([2, 1.5, 0.8])
    quotients = [
        (lag_response(TIMES, DRIVE, *truth + step) - lag_response(TIMES, DRIVE, *truth - step)) / 2e-6
        for step in 1e-6 * np.eye(3)
    ]
    np.testing.assert_allclose(fit.problem.measurement.model.jacobian(truth, np.arange(3)).T, quotients, atol=1e-6)
    other = DRIVE[::-1] - 2
    predicted = fit.predict({"t": TIMES, "u": other})["value"]
    np.testing.assert_allclose(predicted, lag_response(TIMES, other, *fit.params), atol=1e-7)
    with pytest.raises(tf.InputError, match="need it whole"):
        fit.apply(pd.DataFrame(RECORD))


def holds(fit, truth):
    return bool(((fit.estimate.lower <= truth) & (truth <= fit.estimate.upper)).all())


@pytest.mark.parametrize("seed", range(3))
def test_errors_at_their_bounds_leave_the_truth_within_a_fit_to_a_delayed_input(seed):
    """Errors of one sign put the truth at a corner of the set, and mixed ones leave little else."""
    signs = np.random.default_rng(seed).choice([-1, 1], 24) if seed else np.sign(RECORD["y"] + 1e-9)
    data = RECORD | {"y": RECORD["y"] + BOUND * (1 - 1e-12) * signs}
    stated = {"derivatives": {"x": "(K * delayed(u, 0.8) - x) / tau"}, "initial": {"x": 0}}
    fit = tf.curve_fit("x", data, "y", **stated, bounds={"K": (0.5, 5), "tau": (0.5, 5)}, noise=BOUNDED, budget=0.1)
    assert holds(fit, [2, 1.5])
    assert (fit.estimate.upper - fit.estimate.lower < 0.2).all()


def test_experiments_start_from_their_own_columns_and_a_short_budget_only_widens():
    frame = pd.DataFrame({"t": np.repeat(T, 2), "subject": np.tile([7, 3], 8), "dose": np.tile([10, 4], 8)})
    exact = frame["dose"] / 2 * 1.5 / 1.2 * (np.exp(-0.3 * frame["t"]) - np.exp(-1.5 * frame["t"]))
    frame["conc"] = exact + BOUND * (1 - 1e-12) * np.repeat(SIGNS, 2)
    stated = {
        "derivatives": {"gut": "-ka * gut", "body": "ka * gut - ke * body"},
        "initial": {"gut": "dose", "body": 0},
        "experiments": "subject",
        "bounds": {"ka": (0.7, 7), "ke": (0.06, 0.6), "V": (0.5, 5)},
        "noise": BOUNDED,
    }
    fit, hurried = (tf.curve_fit("body / V", frame, "conc", **stated, budget=budget) for budget in (0.3, 0.001))
    assert holds(fit, [1.5, 0.3, 2])
    assert (fit.estimate.upper - fit.estimate.lower < 0.1).all()
    assert holds(hurried, fit.estimate.lower)
    assert holds(hurried, fit.estimate.upper)


RUNS = pd.DataFrame({"t": T.repeat(2), "run": np.tile(["A", "B"], len(T))})
RUNS["exact"] = np.tile([3, 2], len(T)) * np.exp(-np.tile([0.7, 0.4], len(T)) * RUNS["t"])


def test_each_experiment_may_have_its_own_rate_and_initial_value(tmp_path):
    data = RUNS.assign(y=0.3 + RUNS["exact"] + BOUND * (1 - 1e-12) * SIGNS.repeat(2))
    options = {"bounds": BOUNDS | {"c": (0, 1), "a[B]": (1, 3)}, "noise": BOUNDED, "budget": 2}
    ours = tf.curve_fit("c + x", data, "y", derivatives={"x": "-k[run] * x"}, initial={"x": "a[run]"}, **options)
    closed = tf.curve_fit("c + a[run] * exp(-k[run] * t)", data, "y", **options)
    assert holds(ours, [3, 2, 0.7, 0.4, 0.3])
    assert_alike(ours.table(), closed.table(), share=0.1)
    new = {"t": [6, 1], "run": ["B", "A"]}
    ours.save(tmp_path / "fit.json")
    assert_alike(tf.load(tmp_path / "fit.json").predict(new), closed.predict(new), share=0.1)
    ratio = ours.quantity("a[A] / a['B']").table().iloc[0]
    assert 1.3 < ratio["worst_lower"] <= 1.5 <= ratio["worst_upper"] < 1.7
    assert ours.plot().get_xlabel() == "t"


@pytest.mark.parametrize("runs", [2, 22])
def test_probable_limits_for_each_experiment_are_those_of_the_closed_form(runs):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"t": np.tile(T, runs), "run": np.arange(runs).repeat(len(T))})
    data["y"] = 3 * np.exp(-rng.uniform(0.5, 1, runs)[data["run"]] * data["t"]) + rng.normal(0, 0.01, len(data))
    options = {"start": {"a": 2, "k": 1}, "noise": tf.Gaussian()}
    ours = tf.curve_fit("x", data, "y", derivatives={"x": "-k[run] * x"}, initial={"x": "a"}, **options)
    assert_alike(ours.table(), tf.curve_fit("a * exp(-k[run] * t)", data, "y", **options).table())


def test_groups_of_what_is_read_share_one_solution_and_a_delay_may_have_groups():
    probe = np.arange(len(TIMES)) % 2
    first = pd.DataFrame(RECORD | {"run": 1, "probe": probe, "y": RECORD["y"] + 0.5 * probe})
    second = first.assign(run=2, y=lag_response(TIMES, DRIVE, 2, 1.5, 0.3) + 0.5 * probe)
    stated = {"derivatives": {"x": "(2 * delayed(u, L[run]) - x) / 1.5"}, "initial": {"x": 0}}
    data = pd.concat([first, second], ignore_index=True)
    fit = tf.curve_fit("x + c[probe]", data, "y", **stated, start={"L": 0.5, "c": 0}, noise=tf.Bounded(bound=1e-7))
    assert fit.params.to_dict() == pytest.approx({"L[1]": 0.8, "L[2]": 0.3, "c[0]": 0, "c[1]": 0.5}, abs=1e-6)


def test_a_stiff_fit_has_the_guarantee_of_its_closed_form():
    """The poles are a thousand times apart, and every error is at its upper bound."""
    t = np.array([0.001, 0.002, 0.004, 0.008, 0.05, 0.1, 0.2, 0.3])
    data = {"t": t, "y": np.exp(-1000 * t) + 1000 / 999 * (np.exp(-t) - np.exp(-1000 * t)) * 2}
    data["y"] += 0.01 * (1 - 1e-10)
    options = {"bounds": {"a": (300, 3000), "b": (0.3, 3)}, "noise": tf.Bounded(bound=0.01), "budget": 0.5}
    stated = {"derivatives": {"x": "-a * x", "z": "a * x - b * z"}, "initial": {"x": 1, "z": 0}}
    ours = tf.curve_fit("x + 2 * z", data, "y", **stated, **options)
    closed = tf.curve_fit("exp(-a * t) + 2 * a / (a - b) * (exp(-b * t) - exp(-a * t))", data, "y", **options)
    assert holds(ours, [1000, 1])
    assert_alike(ours.table(), closed.table(), share=0.05)


def test_a_smooth_pulse_in_time_is_not_stepped_over():
    t = np.arange(200.0)
    y = (1 + special.erf((t - 150) / 0.7)) * 0.7 * np.pi**0.5 / 2
    stated = {"derivatives": {"x": "a * exp(-((t - 150) / 0.7) ** 2)"}, "initial": {"x": 1}}
    fit = tf.curve_fit("x - 1", {"t": t}, y, **stated, start={"a": 2}, noise=tf.Bounded(bound=1e-7))
    assert fit.params["a"] == pytest.approx(1, abs=1e-6)


def test_a_short_pulse_in_time_is_not_missed():
    stated = {"derivatives": {"x": "a * ((t > 2.9) & (t < 2.95)) + t"}, "initial": {"x": 0}, "t0": -1}
    data = {"t": T, "y": 2 * 0.05 * (T > 2.9) + (T**2 - 1) / 2}
    fit = tf.curve_fit("x", data, "y", **stated, bounds={"a": (0, 9)}, noise=tf.Bounded(bound=0.01), budget=0.05)
    np.testing.assert_allclose(fit.problem.measurement.model.values(np.array([2.0])), data["y"], atol=1e-7)
    assert holds(fit, 1.8001)
    assert holds(fit, 2.1999)
    assert not holds(fit, 2.5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"derivatives": {"x": "k * x**2"}, "bounds": {"a": (1, 2), "k": (1, 2)}}, "blows up"),
        ({"data": DECAY | {"t": T[::-1]}}, "t goes back in"),
        ({"t0": 1}, "before the start"),
        ({"data": DECAY | {"t": T + 2000}}, "t begins at 2000.2, long after 0"),
        ({"derivatives": {"dx/dt": "-k * x"}}, "name of its state alone"),
        ({"derivatives": {"x": "-kk * x"}}, "does not use. It uses t, kk and a"),
        ({"derivatives": {"x": "-k[u] * x + k"}}, r"both k\[u\] and k"),
        ({"derivatives": {"x": "-k * v[u]"}}, "v must be a parameter"),
        ({"initial": {"x": "a[u]"}, "data": DECAY | {"u": T, "v": 1}, "experiments": "v"}, "depends on u"),
        ({"derivatives": {"x": "-k * x * q"}}, "no column.*'q'"),
        ({"initial": {}}, "no initial value for x"),
        ({"initial": {"x": "a", "z": 0}}, "z, which has no derivative"),
        ({"initial": {"x": "a * y"}}, "use the readings y"),
        ({"initial": {"x": "a * x"}}, "but not x"),
        ({"initial": {"x": "a * u"}}, "not the same in all the rows"),
        ({"derivatives": None}, "Only differential equations take initial"),
        ({"derivatives": ["-k * x"]}, "each state's derivative"),
        ({"derivatives": {"k": "-k"}, "initial": {"k": "a"}}, "both a state and a parameter"),
        ({"derivatives": {"x": "-k * sign(x)"}}, "jumps at a place"),
        ({"derivatives": {"x": "-k * delayed(x, 1)"}}, "Only a recorded input"),
        ({"derivatives": {"x": "-k * delayed(u, -1)"}}, "cannot be negative"),
        ({"derivatives": {"x": "-k * delayed(u, x)"}}, "only numbers and parameters"),
        ({"derivatives": {"x": "u - k * x"}, "where": "t > 1"}, "would take its value of u"),
        ({"derivatives": {"x": "u - k * x"}, "skip_bad_rows": True}, "would take its value of u"),
        ({"derivatives": {"x": "u - k * x"}, "input_noise": {"u": BOUNDED}}, "moves all the later rows"),
    ],
)
def test_bad_equations_are_refused(change, message):
    options = {"data": DECAY | {"u": T}, "y": "y", "bounds": BOUNDS} | EQUATIONS | change
    with pytest.raises(tf.InputError, match=message):
        tf.curve_fit("x", **options)
