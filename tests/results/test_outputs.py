"""Several outputs, against closed forms, HiGHS, exact inversion and simulated coverage."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from references.coverage import covers_sequentially
from scipy import optimize, stats

import tightfit as tf
from tightfit.posteriors import planner
from tightfit.regression.formula import FormulaRecipe
from tightfit.regression.grammar import Grammar
from tightfit.regression.outputs import FormulasRecipe
from tightfit.regression.rows import PriorLimits
from tightfit.tables.source import Table

LINES = ["a ~ x", "b ~ x"]
DECAYS = {"a": "p * exp(-k * x)", "b": "q * exp(-k * x)"}
SLOPE_START = {"p": 0, "q": 0, "k": 2}
AXES = ["fx ~ u + v + w", "fy ~ u + v + w", "fz ~ u + v + w"]
SENSOR = np.array([[2.0, 0.6, 0.2], [800, 1500, -300], [0.3, 0.1, 1.0]])
BOUNDS = np.array([0.01, 10, 0.02])
BOUNDED = {name: tf.Bounded(bound=bound) for name, bound in zip(["fx", "fy", "fz"], BOUNDS, strict=True)}
WORST = ["worst_lower", "worst_upper"]


def pair(rows=10, rho=0.9, seed=0, curve=lambda x: x):
    """Two outputs of one curve, whose units and errors are 1000 times apart."""
    x = np.linspace(0, 2, rows)
    errors = 0.01 * np.random.default_rng(seed).multivariate_normal(
        [0, 0], [[1, rho], [rho, 1]], rows, method="cholesky"
    )
    return pd.DataFrame({"x": x, "a": curve(x) + errors[:, 0], "b": 1000 * (curve(x) + errors[:, 1])})


def sensor(seed=0, matrix=SENSOR):
    """Most errors are at their bounds."""
    rng = np.random.default_rng(seed)
    inputs = rng.uniform(-1, 1, (12, 3))
    readings = inputs @ matrix.T + BOUNDS * rng.choice([-1, 1, 0.2], (12, 3))
    return pd.DataFrame(np.hstack([inputs, readings]), columns=["u", "v", "w", "fx", "fy", "fz"])


def test_learned_sizes_give_the_covariance_of_seemingly_unrelated_regressions():
    data = pair()
    fit = tf.fit(LINES, data, noise=tf.Gaussian())
    X = np.column_stack([np.ones(10), data.x])
    params = np.linalg.lstsq(X, data[["a", "b"]], rcond=None)[0]
    residuals = data[["a", "b"]].to_numpy() - X @ params
    assert fit.params.to_numpy() == pytest.approx(params.T.ravel())
    expected = np.kron(residuals.T @ residuals / 8, np.linalg.inv(X.T @ X))
    assert fit.covariance().to_numpy() == pytest.approx(expected, rel=1e-6)
    assert f"about {np.corrcoef(residuals.T)[0, 1]:.2f} between a and b" in " ".join(fit.notes())
    further = fit.new_reading({"x": [1.0]}).loc["b"]
    half = stats.t.ppf(0.975, 8) * np.sqrt(1.1 * np.sum(residuals[:, 1] ** 2) / 8)
    assert (further["upper"] - further["lower"]).item() / 2 == pytest.approx(half, rel=0.06)


def test_a_shared_slope_with_gaps_is_generalised_least_squares():
    data = pair(rho=0)
    data.loc[[0, 4], "a"] = data.loc[7, "b"] = np.nan
    noise = {"a": tf.Gaussian(sd=0.01), "b": tf.Gaussian(sd=20)}
    fit = tf.curve_fit({"a": "p + k * x", "b": "q + 1000 * k * x"}, data, start=SLOPE_START, noise=noise)
    a, b = data.dropna(subset="a"), data.dropna(subset="b")
    X = np.vstack([np.c_[a.x**0, 0 * a.x, a.x] / 0.01, np.c_[0 * b.x, b.x**0, 1000 * b.x] / 20])
    assert fit.params.to_numpy() == pytest.approx(np.linalg.lstsq(X, np.r_[a.a / 0.01, b.b / 20], rcond=None)[0])
    assert fit.covariance().to_numpy() == pytest.approx(np.linalg.inv(X.T @ X), rel=1e-6)
    assert fit.residuals.index.tolist() == [*product("a", a.index), *product("b", b.index)]


def sum_is_missed(seed):
    """Of three slopes. By the draws alone, which is far quicker than a whole fit."""
    prior = PriorLimits(None, None)
    part = {"prior": prior, "noise": tf.Gaussian(), "input_noise": None, "outliers": 0}
    parts = {text[0]: FormulaRecipe(grammar=Grammar.of(text), **part) for text in [*LINES, "c ~ x"]}
    data = pair(9, seed=seed)
    data["c"] = data.a + np.random.default_rng([seed, 1]).normal(0, 0.003, 9)
    data.loc[4, "a"] = np.nan
    model = FormulasRecipe.of(parts, prior=prior).model(Table(data))
    sampler = model.problem.posterior.density.sampler(np.random.default_rng(seed))
    sums = sampler.parameters(sampler.draw(500).points) @ [0, 1, 0, 1e-3, 0, 1]
    return not 0.2 < np.mean(sums < 3) < 0.8


def test_limits_cover_only_if_they_allow_for_the_correlation(monkeypatch):
    assert covers_sequentially(sum_is_missed, risk=0.4, poor_risk=0.6)
    monkeypatch.setattr(planner, "with_correlation", lambda density: density)
    assert not covers_sequentially(sum_is_missed, risk=0.4, poor_risk=0.6)


def test_a_shared_parameter_pays_for_correlation_and_for_estimated_weights():
    """The variance of the weighted mean of two slopes is (1 + ρ) times that of independent ones."""
    widths = {}
    for rho in (0.9, -0.9):
        models = {"a": "p + k * x", "b": "q + 1000 * k * x"}
        fit = tf.curve_fit(models, pair(8, rho), start=SLOPE_START, noise=tf.Gaussian())
        moved = fit.problem.posterior.density
        seen = moved.fitted.learned.correlation.estimate[0, 1]
        widths[rho] = moved.linear(np.eye(3))[2, 2] ** 2 / (1 + seen)
    assert all(1.4 < price < 2.6 for price in widths.values()), widths


def channels():
    """Six lines with 4 degrees of freedom each, whose errors have a correlation of 0.8."""
    x = np.linspace(-1, 1, 6)
    common, *own = np.random.default_rng(0).standard_normal((7, 6))
    data = {f"y{k}": x + 0.02 * common + 0.01 * one for k, one in enumerate(own)}
    return tf.fit([f"{name} ~ x" for name in data], data | {"x": x}, noise=tf.Gaussian())


def test_correlated_outputs_keep_students_tails_in_the_box_and_each_on_its_own():
    fit = channels()
    sd = np.sqrt(np.diag(fit.covariance()))
    # The exact level of independent outputs, which no correlation raises.
    rng = np.random.default_rng(0)
    pivots = rng.standard_normal((100_000, 6, 2)) / np.sqrt(rng.chisquare(4, (100_000, 6, 1)) / 4)
    level = np.quantile(np.abs(pivots).max(axis=(1, 2)), 0.95)
    table = fit.table()
    assert ((table["upper"] - table["lower"]) / 2 / sd).to_numpy() == pytest.approx(1.01 * level, rel=0.035)

    sampler = fit.problem.posterior.density.sampler(rng)
    draws = (sampler.parameters(sampler.draw(50_000).points) - fit.params.to_numpy()) / sd
    outside_band = np.square(draws).reshape(-1, 6, 2).mean(axis=2) > stats.f.isf(0.01, 2, 4)
    assert outside_band.mean() == pytest.approx(0.01, rel=0.15)


def bode(tau_of_phase, gain_sd=0.002):
    f = np.geomspace(0.1, 10, 20)
    gain, phase = np.random.default_rng(1).standard_normal((2, 20))
    data = {"f": f, "gain": 2 / np.hypot(1, f) + gain_sd * gain, "phase": 0.002 * phase - np.arctan(tau_of_phase * f)}
    models = {"gain": "K / hypot(1, f * tau)", "phase": "-arctan(f * tau)"}
    return tf.curve_fit(models, data, start={"K": 1, "tau": 2}), data


def test_outputs_that_disagree_about_a_shared_parameter_widen_it_to_hold_both():
    for tau, widest in [(1, 0.01), (1.05, 0.25)]:
        fit, data = bode(tau)
        lower, upper = fit.table().loc["tau", ["lower", "upper"]]
        assert lower < 1 <= tau < upper < lower + widest
        assert any("disagree" in note for note in fit.notes()) == (tau != 1)
        assert fit.check(data).passed


def test_further_readings_of_an_output_that_is_overruled_hold_its_misfit():
    fit, data = bode(1.05, gain_sd=2e-5)
    assert np.ptp(fit.table().loc["tau", ["lower", "upper"]]) < 0.01
    assert fit.check(data).passed


def test_columns_with_the_outputs_names_are_theirs_in_any_order_and_all_are_drawn():
    data = sensor()
    fit = tf.fit(AXES, data, noise=BOUNDED)
    found = fit.apply(data.rename(columns={"fy": "second"}), inverse=["fz", "second", "fx"])
    assert found.loc["u", "value"].to_numpy() == pytest.approx(data.u, abs=0.05)
    assert [ax.get_ylabel() for ax in fit.plot("residuals").figure.axes] == [f"residual of {name}" for name in BOUNDED]


def test_a_drift_that_a_common_error_hides_keeps_a_difference_wide():
    data = pair(60, 0.99)
    data["a"] += 0.004 * np.sin(3 * data.x)

    def width(noise):
        density = tf.fit(LINES, data, noise=noise).problem.posterior.density
        return np.linalg.eigvalsh(density.fitted.learned.correlation.cautious)[0]

    assert width(tf.Learned()) > 3 * width(tf.Gaussian())


def test_outputs_that_show_the_same_digits_may_differ_by_their_rounding():
    x = np.linspace(0, 2, 12)
    fit = tf.fit(LINES, {"x": x, "a": (1.03 * x).round(1), "b": (1.03 * x).round(1)})
    own, difference = np.ptp(fit.conformity([[0, 1, 0, 0], [0, 1, 0, -1]], upper=9).table[["lower", "upper"]].values, 1)
    assert difference > 0.7 * own


def test_the_guarantee_with_a_gap_a_censored_cell_and_a_common_error_is_that_of_highs():
    data = pair(8, 0).astype({"b": object})
    data.loc[2, "a"], data.loc[0, "b"] = np.nan, "<100"
    noise = {
        "a": tf.Bounded(bound=0.03) + tf.Shared(tf.Bounded(bound=0.1), id="r"),
        "b": tf.Bounded(bound=30) + tf.Shared(tf.Bounded(bound=200), id="r"),
    }
    fit = tf.fit(LINES, data, noise=noise)
    a = data.dropna(subset="a")
    X = np.vstack([[[1, x, 0, 0, 0.1] for x in a.x], [[0, 0, 1, x, 200] for x in data.x]])
    y, bound = np.r_[a.a, 100, data.b[1:]].astype(float), np.repeat([0.03, 30], [7, 8])
    G, h = np.vstack([X, -np.delete(X, 7, 0)]), np.r_[y + bound, np.delete(bound - y, 7)]
    goals = np.vstack([np.eye(4), [2000, 0, -1, 0]])
    limits = [(None, None)] * 4 + [(-1, 1)]
    exact = np.array(
        [[s * optimize.linprog(s * np.r_[goal, 0], G, h, bounds=limits).fun for s in (1, -1)] for goal in goals]
    )
    found = fit.conformity(goals, upper=1e9).table[WORST].to_numpy()
    assert found == pytest.approx(exact, rel=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_guaranteed_inverse_holds_the_exact_one_with_errors_at_their_bounds(seed):
    fit = tf.fit(AXES, sensor(seed), noise=BOUNDED)
    truth = np.random.default_rng(seed).uniform(-0.9, 0.9, 3)
    corners = BOUNDS * np.array(list(product([-1, 1], repeat=3)))
    readings = SENSOR @ truth + corners
    found = fit.inverse(pd.DataFrame(readings, columns=list(BOUNDED)))
    lower, upper = found[WORST].to_numpy().T.reshape(2, 3, 8)
    assert ((lower <= truth[:, None]) & (truth[:, None] <= upper)).all()
    params = fit.params.to_numpy().reshape(3, 4)
    assert found["value"].to_numpy() == pytest.approx(
        np.linalg.solve(params[:, 1:], (readings - params[:, 0]).T).ravel()
    )

    # Vertices of the set that push each input furthest, to first order, with every corner of the errors.
    G, h = fit.problem.set.halfspaces()
    inputs = []
    for row, sign in product(np.linalg.inv(SENSOR), (1, -1)):
        vertex = optimize.linprog(sign * np.kron(row, np.r_[1, truth]), G, h, bounds=(None, None)).x.reshape(3, 4)
        inputs += list(np.linalg.solve(vertex[:, 1:], (readings[0] - corners - vertex[:, 0]).T).T)
    assert ((lower[:, 0] <= np.min(inputs, 0)) & (np.max(inputs, 0) <= upper[:, 0])).all()
    assert (upper[:, 0] - lower[:, 0] < 1.1 * np.ptp(inputs, axis=0)).all()


def test_a_curved_sensor_with_a_given_input_is_solved_and_bad_rows_get_a_status():
    data = sensor()
    data["fx"] += 0.1 * data.u * data.v
    fit = tf.fit(["fx ~ u * v + w", "fy ~ u + v + w"], data, noise={name: BOUNDED[name] for name in ("fx", "fy")})
    fx, fy, _ = SENSOR @ [0.5, -0.4, 0.2] + [-0.02 + 0.01, -10, 0]
    found = fit.inverse({"fx": [fx, None, 99], "fy": fy}, given={"w": 0.2})
    assert found.loc["v", "status"].tolist() == ["ok", "blank", "off the curve"]
    lower, upper = found.xs(0, level=1)[WORST].to_numpy().T
    assert ((lower <= [0.5, -0.4]) & (upper >= [0.5, -0.4]) & (upper - lower < 0.1)).all()


def test_the_probable_inverse_follows_the_law_of_propagation_with_the_learned_correlation():
    rng = np.random.default_rng(0)
    u, v = rng.uniform(-1, 1, (2, 200))
    errors = pair(200, curve=np.zeros_like)
    data = {"u": u, "v": v, "a": u + v + errors.a, "b": 1000 * (u - v) + errors.b}
    fit = tf.fit(["a ~ u + v", "b ~ u + v"], data, noise=tf.Gaussian())
    inverse = np.linalg.inv([[1, 1], [1000, -1000]])
    expected = 1.98 * np.sqrt(np.diag(inverse @ errors[["a", "b"]].cov().to_numpy() @ inverse.T))
    found = fit.inverse({"a": 0.0, "b": 0.0})
    assert (found["upper"] - found["lower"]).to_numpy() / 2 == pytest.approx(expected, rel=0.06)
    assert expected[0] > 3 * expected[1]


@pytest.mark.parametrize("noise", [BOUNDED, tf.Gaussian()])
def test_a_singular_sensor_is_refused(noise):
    fit = tf.fit(AXES, sensor(matrix=np.vstack([SENSOR[:2], SENSOR[0] + SENSOR[1] / 1000])), noise=noise)
    with pytest.raises(tf.InputError, match="cannot tell u, v and w apart"):
        fit.inverse({"fx": 0, "fy": 0, "fz": 0})


def test_measured_states_keep_the_inputs_of_rows_with_gaps():
    t = np.arange(10.0)
    level = np.where(t < 3, 0, 1 - np.exp(-0.5 * (t - 3)))
    data = pd.DataFrame({"t": t, "u": 1.0 * (t >= 3), "a": level, "b": 1000 * (np.maximum(t - 3, 0) - level / 0.5)})
    data[["a", "b"]] += 1e-3 * pair(curve=np.zeros_like, rho=0)[["a", "b"]]
    data.loc[3, ["a", "b"]] = np.nan
    noise = {"a": tf.Gaussian(sd=1e-5), "b": tf.Gaussian(sd=0.01)}
    equations = {"derivatives": {"s": "k * (u - s)", "total": "s"}, "initial": {"s": 0, "total": 0}}
    fit = tf.curve_fit({"a": "s", "b": "g * total"}, data, start={"k": 1, "g": 900}, noise=noise, **equations)
    assert fit.params.to_numpy() == pytest.approx([0.5, 1000], rel=1e-4)
    checked = fit.check(data).table
    assert checked["value"].to_numpy() == pytest.approx(data[["a", "b"]].dropna().T.values.ravel(), rel=1e-3, abs=0.03)


def test_groups_outliers_and_a_marker():
    data = pair(12, 0, curve=lambda x: np.exp(-x)).assign(run=list("AB") * 6)
    data.loc[data.run == "B", "a"] *= 2
    data.loc[5, "b"] = 9999
    models = DECAYS | {"a": "p[run] * exp(-k * x)"}
    fit = tf.curve_fit(models, data, start={"p": 1, "q": 900, "k": 1}, noise=tf.Gaussian(), outliers=1)
    assert fit.params.to_dict() == pytest.approx({"p[A]": 1, "p[B]": 2, "q": 1000, "k": 1}, rel=0.03)
    assert ("b", 5) in fit.problem.suspects


def test_an_output_answers_as_its_own_fit_does_and_survives_saving(tmp_path):
    data = pair().astype({"a": object})
    data.loc[0, "a"] = "<0.1"
    fit = tf.fit(LINES, data, noise={"a": tf.Gaussian(sd=0.01)})
    alone = tf.fit("b ~ x", data)
    for ask in (lambda one: one.new_reading({"x": [1.0]}), lambda one: one.inverse([500.0])):
        found, expected = (ask(one)[["lower", "upper"]].to_numpy() for one in (fit["b"], alone))
        assert found == pytest.approx(expected, abs=0.05 * np.ptp(expected))
    assert fit["b"].budget({"x": 1.0})["standard_uncertainty"].filter(like="a: ").tolist() == pytest.approx(
        [0], abs=1e-9
    )

    difference = fit["a"].quantity(inverse=0.5) - fit["b"].quantity(inverse=500)
    for result in (difference, fit["b"], fit):
        result.save(tmp_path / "saved.json")
        assert tf.load(tmp_path / "saved.json").table().to_numpy() == pytest.approx(result.table().to_numpy(), rel=0.05)


def test_units_with_gaps_are_fitted_applied_and_saved(tmp_path):
    data = pd.concat([sensor(0).assign(unit="A"), sensor(1).assign(unit="B")], ignore_index=True)
    data.loc[1, "fy"] = np.nan
    tf.fit(AXES, data, by="unit", noise=BOUNDED).save(tmp_path / "run.json")
    fits = tf.load(tmp_path / "run.json")
    found = fits.apply(data.iloc[[0, 1, 20]], inverse=True)
    assert found.loc["w", "value"].to_numpy() == pytest.approx([data.w[0], np.nan, data.w[20]], abs=0.05, nan_ok=True)
    assert len(fits.predict({"u": [0], "v": [0], "w": [0]})) == 6


@pytest.mark.parametrize(
    ("formulas", "options", "words"),
    [
        (LINES, {"noise": {"c": tf.Gaussian()}}, "the outputs are a and b"),
        (LINES, {"noise": tf.Gaussian() + tf.Shared(tf.Gaussian(sd=1))}, "same error in every output"),
        (LINES, {"noise": None}, "must be a noise model"),
        (LINES, {"noise": {"a": tf.Bounded(bound=1)}}, "no limits of either kind"),
        (LINES, {"input_noise": {"x": tf.Gaussian(sd=1)}}, "cannot have input_noise"),
        (LINES, {"where": "x < 0.3"}, "a: 2 readings and 2 parameters"),
        (["a ~ x", "a ~ 1"], {}, "each once"),
        (["a ~ x", "b ~ a"], {}, "both an output and an input"),
        (["a ~ x", "none ~ x"], {}, "none: Every reading is blank"),
        (["a ~ x", "b ~ none"], {}, "blank"),
    ],
)
def test_refusals(formulas, options, words):
    with pytest.raises(tf.InputError, match=words):
        tf.fit(formulas, pair().assign(none=np.nan), **options)
