"""`oe`, and `arx` with errors that describe a sensor."""

import json
import pickle
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from references.coverage import covers_sequentially
from references.plants import PLANTS, Plant
from scipy import signal, stats

import tightfit as tf

SLOW = PLANTS["second, slow"]
FIRST = Plant(np.array([-0.2]), np.array([1.0]))
OTHER = Plant(np.array([-0.4, 0.3]), np.array([1.0, -0.3]))
UNIFORM = tf.Uniform(bound=0.1)


def record(seed, steps=200, plant=SLOW):
    """The input, the true output, and readings with uniform errors."""
    rng = np.random.default_rng(seed)
    u, x = plant.run(steps, rng)
    return u, x, x + rng.uniform(-0.1, 0.1, steps)


def inside(values, table, kind=""):
    return (table[f"{kind}lower"].to_numpy() <= values) & (values <= table[f"{kind}upper"].to_numpy())


def is_curved(fit):
    """Whether the draws come from the model itself, and not from its linearisation."""
    return not fit.problem.posterior.density.fitted.measurement.readings.is_linear


@pytest.mark.parametrize("noise", [UNIFORM, tf.Gaussian()], ids=repr)
def test_coverage(noise):
    @cache
    def misses(seed):
        u, _, y = record(seed, 100)
        return not inside(SLOW.params, tf.oe(u=u, y=y, na=2, nb=2, noise=noise, risk=0.2).table()).all()

    assert covers_sequentially(misses, 0.2)
    assert covers_sequentially(lambda seed: not misses(seed), 0.8, 0.95)  # it holds the truth no more than it should


def test_the_equation_error_model_would_not_cover():
    def misses(seed):
        u, x, y = record(seed, 1000)
        least_squares = tf.arx(u=u, y=x + 5 * (y - x), na=2, nb=2, noise=tf.Gaussian(), risk=0.2)
        return not inside(SLOW.params, least_squares.table()).all()

    assert not covers_sequentially(misses, 0.2)


def test_a_curved_posterior_is_that_of_a_grid():
    """A few noisy readings leave the pole far from normal. Half of the mass is the flat prior's, and half Jeffreys'."""
    rng = np.random.default_rng(2)
    u, x = Plant(np.array([-0.7]), np.array([1.0])).run(25, rng)
    y = x + 0.6 * rng.normal(size=25)
    fit = tf.oe(u=u, y=y, na=1, nb=1, noise=tf.Gaussian(sd=0.6))
    poles = np.linspace(-1.5, 0.9, 241)
    flat = []
    invariant = []
    for a in poles:
        # The gain and the initial state enter linearly, so given the pole they are normal.
        X = np.c_[signal.lfilter([0, 1], [1, a], u), (-a) ** np.arange(25)]
        best = np.linalg.lstsq(X, y)[0]
        flat.append(np.exp(-np.square(y - X @ best).sum() / 2 / 0.6**2) / np.linalg.det(X.T @ X) ** 0.5)
        outputs = X @ rng.multivariate_normal(best, 0.6**2 * np.linalg.inv(X.T @ X), 50).T
        jacobians = [np.c_[slope, X] for slope in signal.lfilter([0, -1], [1, a], outputs, axis=0).T]
        invariant.append(flat[-1] * np.mean([np.linalg.det(J.T @ J) ** 0.5 for J in jacobians]))
    mass = np.cumsum(flat / np.sum(flat) + invariant / np.sum(invariant)) / 2
    expected = np.interp([0.05, 0.5, 0.95], mass, poles + 0.005)
    assert is_curved(fit)
    drawn = np.quantile(fit.problem.sample(4000)[:, 0], [0.05, 0.5, 0.95])
    assert drawn == pytest.approx(expected, abs=0.06 * np.ptp(expected))


@pytest.mark.parametrize(("steps", "sd"), [(25, 0.6), (400, 0.01)], ids=["curved", "straight"])
def test_a_shared_offset_stays_whole(steps, sd):
    """An offset e in every reading is the same as the term (1 + a) e, however well the record shows the rest."""
    rng = np.random.default_rng(2)
    u, x = Plant(np.array([-0.7]), np.array([1.0])).run(steps, rng)
    noise = tf.Gaussian(sd=sd) + tf.Shared(tf.Gaussian(sd=5))
    fit = tf.oe(u=u, y=x + sd * rng.normal(size=steps), na=1, nb=1, offset=True, noise=noise)
    assert is_curved(fit) == (steps == 25)
    assert fit.problem.sample(2000)[:, 2].std() == pytest.approx(5 * (1 + fit.params["a1"]), rel=0.2)


@pytest.mark.parametrize("second", [tf.Gaussian(sd=0.06), tf.Gaussian()], ids=repr)
def test_outputs_that_act_on_each_other_keep_their_own_noise_and_shared_errors(second):
    A = np.array([[0.8, 0.2], [-0.3, 0.6]])
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, 80)
    y = signal.dlsim((A, [[1.0], [0.5]], np.eye(2), np.zeros((2, 1)), 1), u)[1] + rng.normal(0, 0.06, (80, 2))
    noise = [tf.Gaussian(sd=0.06) + tf.Shared(tf.Gaussian(sd=2)), second]
    fit = tf.oe(u=u, y=y, na=1, nb=1, offset=True, noise=noise)
    deviations = np.sqrt(np.diag(fit.covariance())).reshape(2, 4)
    assert deviations[:, 3] == pytest.approx(2 * np.abs(np.eye(2) - A)[:, 0], rel=0.1)
    assert deviations[:, :3].max() < 0.03
    assert inside(np.c_[-A, [1, 0.5], [0, 0]].ravel(), fit.table()).all()
    assert fit.check({"u": u, "y": y}).passed
    assert fit.notes()


@pytest.mark.parametrize("noise", [UNIFORM, tf.Bounded(bound=0.1), tf.Learned()], ids=repr)
def test_the_posterior_has_the_measurement_that_was_stated(noise):
    u, x, y = record(0)
    fit = tf.oe(u=u, y=y, na=2, nb=2, noise=noise)
    posterior = fit.problem.posterior
    assert posterior.measurement.parameters.names == ("a1", "a2", "b1", "b2", "initial value 1", "initial value 2")
    assert [source.name for source in posterior.sources] == [repr(noise)]
    best = posterior.best_fit
    assert best.params[:4] == pytest.approx(SLOW.params, abs=0.03)
    assert best.jacobian.T @ best.residuals == pytest.approx(np.zeros(6), abs=0.05)
    assert np.abs(posterior.measurement.model.values(best.params) - x[-len(best.residuals) :]).max() < 0.1
    assert fit.problem.notes()


@pytest.mark.parametrize(
    "noise",
    [
        tf.Learned(),
        tf.Learned(bound=0.12),
        tf.Gaussian(sd=0.058),
        tf.Density(stats.norm(0, 0.058)),
        tf.Uniform(bound=np.full(200, 0.1)),
        tf.Uniform(bound=0.1) + tf.Shared(tf.Uniform(bound=0.01)),
    ],
    ids=repr,
)
def test_any_noise_model(noise):
    u, _, y = record(0)
    table = tf.oe(u=u, y=y, na=2, nb=2, noise=noise, risk=0.01).table()
    assert inside(SLOW.params, table).all()
    assert (table["upper"] - table["lower"]).max() < 0.1
    assert np.isfinite(table["worst_upper"]).all() == noise.template().is_bounded


def test_every_question_is_answered_from_the_set(tmp_path):
    u, x, y = record(2)
    fit = tf.oe(u=u, y=y, na=2, nb=2, noise=UNIFORM, risk=0.01)
    omega = np.linspace(0.05, 3, 12)
    gain = signal.freqz(np.r_[0, SLOW.b], np.r_[1, SLOW.a], omega)[1]
    bode = fit.bode(omega)
    for truth, table in (
        (20 * np.log10(np.abs(gain)), bode.magnitude.table),
        (np.degrees(np.unwrap(np.angle(gain))), bode.phase.table),
        (SLOW.response(np.ones(20)), fit.step(20).table),
        (SLOW.response(u[:20]), fit.simulate(u[:20]).table),
        (7.5, fit.dc_gain()),
    ):
        assert inside(truth, table).all()
        assert np.isfinite(table).all(axis=None)
    G, h = fit.halfspaces()
    assert (G @ SLOW.params <= h).all()
    assert (fit.problem.sample(200) @ G.T <= h + 1e-12).all()
    assert fit.probability_stable() > 0.999
    assert fit.scenarios(3)[0].shape == (3, 2, 2)
    assert fit.to_control().dcgain() == pytest.approx(7.5, rel=0.01)
    assert np.abs(fit.residuals - (y - x)).max() < 0.05
    assert np.abs(fit.residuals).max() <= 0.1
    assert pickle.loads(pickle.dumps(fit)).dc_gain().equals(fit.dc_gain())
    assert fit.plot("residuals").get_ylim()[1] < 0.15


def test_the_resonance_has_an_envelope_within_a_decibel():
    plant = PLANTS["second, fast"]
    u, x = plant.run(4000, np.random.default_rng(3))
    step = np.ptp(x) / 256
    fit = tf.oe(u=u, y=np.round(x / step) * step, na=2, nb=2, noise=tf.Bounded(bound=step / 2), dt=1 / 500)
    peak = fit.bode([2 * np.pi * 5]).magnitude.table.iloc[0]
    assert 27.9 < peak["worst_lower"] < 27.9574 < peak["worst_upper"] < 28.0


def test_rounding_and_a_datasheet_are_errors_of_the_sensor():
    for seed in range(30):
        u, x, _ = record(seed, 60, FIRST)
        fit = tf.arx(u=u, y=x.round(1), na=1, nb=1, noise=tf.Rounded(step=0.1), risk=0.3)
        assert inside(FIRST.params, fit.table(), "worst_").all()
    sheet = tf.Bounded(bound=tf.Datasheet("1 % of reading + 0.05"))
    for one in (fit, tf.state_space(states=x.round(1), u=u, noise=sheet)):
        assert "The noise is the sensor's" in one.summary()
    with pytest.raises(tf.InputError, match="use oe"):
        tf.arx(u=u, y=np.c_[x, x**2], na=1, nb=1, noise=[tf.Rounded(step=0.1), UNIFORM])


def disturbed(seed, disturbance):
    u, x, y = record(seed, 300)
    carried = signal.lfilter([1], np.r_[1, SLOW.a], np.random.default_rng([seed, 1]).uniform(-1, 1, 300) * disturbance)
    return u, x + carried, y + carried


@pytest.mark.parametrize("disturbance", [0.0, 0.01])
def test_predictions_from_measured_outputs_allow_for_their_errors(disturbance):
    u, _, y = disturbed(4, disturbance)
    noise = {"noise": tf.Bounded(bound=disturbance)} if disturbance else {}
    fit = tf.arx(u=u, y=y, na=2, nb=2, sensor_bound=0.1, **noise)
    assert inside(SLOW.params, fit.table(), "worst_").all()
    u, x, y = disturbed(5, disturbance)
    y = x + 0.1 * np.sign(y - x)
    assert inside(x[2:], fit.predict({"u": u, "y": y}), "worst_").all()
    assert fit.check({"u": u, "y": y}).passed
    u, x, _ = record(6)
    for errors in ([0.1, -0.1], [-0.1, 0.1], [0.1, 0.1]):
        table = fit.simulate(u[:30], initial=x[:2] + errors).table
        assert inside(x[2:30], table, "worst_").all()
    assert disturbance or np.ptp(table.iloc[0, 3:]) < 1.1 * 2 * 0.1 * np.abs(SLOW.a).sum()


def test_probable_predictions_allow_for_them_too():
    u, _, y = record(7, 400)
    new_u, x, new_y = record(8, 600)
    for fit in (tf.oe(u=u, y=y, na=2, nb=2, noise=UNIFORM, risk=0.2), tf.arx(u=u, y=y, na=2, nb=2, risk=0.2)):
        assert 0.72 < inside(x[2:], fit.predict({"u": new_u, "y": new_y})).mean() < 0.88
        assert 0.72 < inside(new_y[2:], fit.new_reading({"u": new_u, "y": new_y})).mean() < 0.88
    starts = range(0, 200, 5)
    first_steps = [inside(x[k + 2], fit.simulate(new_u[k : k + 3], initial=new_y[k : k + 2]).table) for k in starts]
    assert np.mean(first_steps) > 0.65


@pytest.mark.parametrize("disturbance", [0.0, 0.002])
def test_a_conflict_is_told_in_the_sensors_units_with_a_factor_that_suffices(disturbance):
    u, _, y = disturbed(9, disturbance)
    options = {"u": u, "y": y, "na": 2, "nb": 2} | ({"noise": tf.Bounded(bound=disturbance)} if disturbance else {})
    with pytest.raises(tf.InconsistentDataError) as conflict:
        tf.arx(**options, sensor_bound=0.04)
    named = float(re.search(r"smallest bound that fits is (\d\.\d+)", str(conflict.value))[1])
    assert (0.08 if disturbance else 0.095) < named < 0.101
    assert named == pytest.approx(0.04 * conflict.value.factor, rel=0.002)
    tf.arx(**options, sensor_bound=0.04 * conflict.value.factor)
    with pytest.raises(tf.InconsistentDataError):
        tf.arx(**options, sensor_bound=0.95 * named)


def test_outputs_that_share_their_poles_and_outputs_that_act_on_each_other():
    u, _, y = record(10, 300)
    shared = Plant(SLOW.a, np.array([0.3, -0.6]))
    second = record(10, 300, shared)[1].round(1)
    fit = tf.oe(u=u, y=pd.DataFrame({"p": y, "v": second}), na=2, nb=2, noise=[UNIFORM, tf.Rounded(step=0.1)])
    assert inside(np.array([-1.5, 0, 0.7, 0, 1, 0.5, 0, -1.5, 0, 0.7, 0.3, -0.6]), fit.table(), "worst_").all()
    assert np.ptp(fit.table().iloc[:, 3:], axis=1).max() < 0.03
    assert np.abs(fit.residuals["v"]).max() <= 0.05
    assert fit.check({"u": u[:60], "y": np.c_[y, second][:60]}).fit_percent["p"] > 90

    A = np.array([[0.8, 0.2], [-0.3, 0.6]])
    B = np.array([[1.0, 0.0], [0.5, -1.0]])
    inputs = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    states = signal.dlsim((A, B, np.eye(2), np.zeros((2, 2)), 1), inputs, x0=[3, -2])[1]
    fit = tf.oe(u=inputs, y=states.round(1), na=1, nb=1, noise=tf.Rounded(step=0.1))
    assert inside(np.c_[-A, B].ravel(), fit.table(), "worst_").all()
    assert np.ptp(fit.table().iloc[:, 3:], axis=1).max() < 0.03


def test_prior_limits_and_a_wild_reading():
    u, _, y = record(11)
    y[77] += 30
    bounds = {"a2": (0.7, 0.7), "b1": (0, 1.0005)}
    fit = tf.oe(u=u, y=y, na=2, nb=2, noise=UNIFORM, outliers=1, bounds=bounds, constraints=([[1, 1, 0, 0]], [-0.7999]))
    table = fit.table()
    assert inside(SLOW.params, table, "worst_").all()
    assert table.loc["a2"].tolist() == [0.7] * 5
    assert table.loc["b1", "worst_upper"] <= 1.0005
    assert table.loc["a1", "worst_upper"] < -1.4998
    assert "row 77" in fit.summary()


@pytest.mark.parametrize(("steps", "sd"), [(25, 0.6), (400, 0.01)], ids=["curved", "straight"])
def test_constraints_need_no_bound_on_the_errors(steps, sd):
    rng = np.random.default_rng(2)
    u, x = Plant(np.array([-0.7]), np.array([1.0])).run(steps, rng)
    y = x + sd * rng.normal(size=steps)
    fit = tf.oe(u=u, y=y, na=1, nb=1, noise=tf.Gaussian(), constraints=([[1, 1]], [0.3]), risk=0.01)
    assert inside(np.array([-0.7, 1]), fit.table()).all()
    assert fit.problem.sample(500).sum(axis=1).max() <= 0.3 + 1e-9


def test_an_unstable_plant_in_a_closed_loop():
    reference = np.random.default_rng(12).uniform(-1, 1, 300)
    state = 0.0
    rows = []
    for wanted in reference:
        reading = round(state, 2)
        rows.append((wanted - 0.8 * reading, reading))
        state = 1.2 * state + rows[-1][0]
    u, y = np.transpose(rows)
    fit = tf.arx(u=u, y=y, na=1, nb=1, noise=tf.Rounded(step=0.01))
    assert inside(np.array([-1.2, 1]), fit.table(), "worst_").all()
    assert fit.table().loc["a1", "worst_upper"] < -1.19
    with pytest.raises(tf.InputError, match="unstable"):
        tf.oe(u=u, y=y, na=1, nb=1, noise=tf.Gaussian())
    assert inside(np.array([-1.2, 1]), tf.oe(u=u, y=y, na=1, nb=1).table()).all()


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"u": None}, tf.InputError, "needs an input"),
        ({"u": np.ones(200)}, tf.UnboundedError, "b1 and b2"),
        ({"y": np.full(200, np.nan)}, tf.InputError, "need 6 readings"),
        ({"sensor_bound": -1}, tf.InputError, "at least 0"),
        ({"na": 1}, tf.InconsistentDataError, "orders"),
        ({"noise": tf.Uniform(bound=0.3)}, tf.NoiseModelError, "refute"),
    ],
)
def test_refusals(change, error, words):
    u, _, y = record(13)
    with pytest.raises(error, match=words):
        tf.oe(**{"u": u, "y": y, "na": 2, "nb": 2, "noise": UNIFORM} | change)


@pytest.mark.parametrize("kind", ["two outputs", "found at the sensor", "disturbed", "single precision"])
def test_a_saved_system_answers_alike(kind, tmp_path):
    u, _, y = record(14, 120)
    y[50] = np.nan
    data = {"u": [u[:80], u[80:]], "y": [y[:80], y[80:]]}
    if kind == "two outputs":
        data = {"u": u, "y": np.c_[y, record(14, 120, OTHER)[2]]}
    elif kind == "single precision":
        data = {"u": u.astype(np.float32), "y": y.astype(np.float32)}
    function, options = {
        "found at the sensor": (tf.arx, {}),
        "disturbed": (tf.arx, {"sensor_bound": 0.1, "noise": tf.Bounded(bound=0.001)}),
    }.get(kind, (tf.oe, {"noise": UNIFORM}))
    fit = function(**data, na=2, nb=2, dt=0.5, **options)
    fit.save(tmp_path / "plant.json")
    loaded = tf.load(tmp_path / "plant.json")
    assert loaded.summary() == fit.summary()
    assert loaded.predict(data).equals(fit.predict(data))
    assert loaded.step(5).table.equals(fit.step(5).table)


def test_the_command_chooses_orders_and_checks_a_second_record(run):
    for name, seed, plant in (("a.csv", 15, SLOW), ("b.csv", 16, SLOW), ("other.csv", 16, OTHER)):
        u, x, _ = record(seed, 120, plant)
        pd.DataFrame({"u": u, "y": x.round(1)}).to_csv(name, index=False)
    code, out, err = run("oe", "a.csv", "--noise", "rounded", "--check", "b.csv", "--json")
    assert code == 0
    assert "--na 2 --nb 2 --nk 1" in err
    assert "The free run's fit is 9" in err
    assert json.loads(out)["gain"][0]["worst_lower"] < 7.5 < json.loads(out)["gain"][0]["worst_upper"]
    orders = ("--na", 2, "--nb", 2)
    code, out, _ = run("arx", "a.csv", *orders, "--noise", "bounded:0.01% of reading + 1 count", "--check", "other.csv")
    assert (code, "The noise is the sensor's" in out) == (3, True)
