"""ARX, FIR and state-space models: conventions, coverage, and responses against drawn models and SciPy."""

import json
import pickle
from pathlib import Path

import control
import numpy as np
import pandas as pd
import pytest
from references.sampling import at_most, covers
from scipy import signal, stats

import tightfit as tf

NOISE, TRUTH = tf.Uniform(bound=0.1), np.array([-1.2, 0.5, 1.0, 0.4])
A, B = np.array([[0.8, 0.2], [-0.3, 0.6]]), np.array([[1.0, 0.0], [0.5, -1.0]])


def record(seed, steps=150):
    rng = np.random.default_rng(seed)
    u, q = rng.choice([-1.0, 1.0], steps), rng.uniform(-0.1, 0.1, steps)
    return {"u": u, "y": signal.lfilter([0, 0, 1, 0.4], [1, -1.2, 0.5], u) + signal.lfilter([1], [1, -1.2, 0.5], q)}


def states(seed):
    rng = np.random.default_rng(seed)
    u, x = rng.standard_normal((100, 2)), np.zeros((101, 2))
    for k in range(100):
        x[k + 1] = A @ x[k] + B @ u[k] + rng.uniform(-0.1, 0.1, 2)
    return {"states": x, "u": u}


def arx(data, **options):
    return tf.arx(**data, na=2, nb=2, nk=2, **{"noise": NOISE} | options)


def test_the_start_of_a_record_is_not_padded_and_a_gap_shifts_no_lag():
    fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.01))
    assert (len(fit.residuals), list(fit.params.index)) == (3, ["a1", "b1"])
    assert covers(fit.estimate, [-0.5, 1])
    data = record(0)
    halves = arx({name: [values[:70], values[71:]] for name, values in data.items()})
    data["y"][70] = data["u"][70] = np.nan
    assert arx(data).table().equals(halves.table())
    assert "4 steps have no equation" in arx(data).summary()


@pytest.mark.parametrize("kind", ["arx", "fir", "state space"])
def test_coverage(kind):
    missed = 0
    for seed in range(100):
        if kind == "arx":
            fit, truth = arx(record(seed), risk=0.2), TRUTH
        elif kind == "fir":
            u, q = record(seed)["u"], np.random.default_rng([seed, 1]).uniform(-0.1, 0.1, 150)
            fit, truth = tf.fir(u=u, y=signal.lfilter(TRUTH, 1, u) + q, taps=4, noise=NOISE, risk=0.2), TRUTH
        else:
            fit, truth = tf.state_space(**states(seed), noise=NOISE, risk=0.2), np.c_[A, B].ravel()
        assert covers(fit.estimate.worst_case, truth)
        missed += not covers(fit.estimate, truth)
    assert at_most(missed, 100, 0.2)
    assert missed > 7


def test_exported_models_have_the_right_delay():
    u = record(1)["u"]
    y, tiny = signal.lfilter([0, 1, 0, 2], 1, u), tf.Rounded(step=1e-9)
    for fit in (tf.fir(u=u, y=y, taps=4, noise=tiny), tf.arx(u=u, y=y, na=0, nb=3, nk=1, noise=tiny)):
        for model in (fit.to_control(), *fit.to_control(2), control.ss(*fit.matrices(), 1)):
            assert control.forced_response(model, U=[1, 0, 0, 0, 0]).outputs == pytest.approx([0, 1, 0, 2, 0], abs=1e-6)
    model = tf.state_space(**states(0), noise=NOISE, dt=0.1).to_control()
    assert (np.c_[model.A, model.B], model.dt) == (pytest.approx(np.c_[A, B], abs=0.02), 0.1)


def inside(values, table, kind=""):
    return ((table[f"{kind}lower"].to_numpy() <= values) & (values <= table[f"{kind}upper"].to_numpy())).all(axis=-1)


@pytest.mark.parametrize("several", [False, True])
def test_responses_hold_drawn_models_and_the_vertices(several):
    fit = tf.state_space(**states(2), noise=NOISE) if several else arx(record(2))
    models = [control.ss(*parts, 1) for parts in zip(*fit.scenarios(400, rng=1), strict=True)]
    if not several:
        models += [control.tf([0, 0, *x[2:]], [1, *x[:2], 0], 1) for x in fit.problem.set.vertices()]
    omega, times = np.linspace(0.01, 3, 25), np.arange(20)
    gains = np.array([np.ravel(model.dcgain()) for model in models])
    steps = np.array(
        [np.moveaxis(control.step_response(model, times, squeeze=False).outputs, -1, 0).ravel() for model in models]
    )
    G = np.array([np.moveaxis(model(np.exp(1j * omega), squeeze=False), -1, 0) for model in models])
    bode, step, gain = fit.bode(omega), fit.step(20).table, fit.dc_gain()
    magnitudes, phases = (
        20 * np.log10(np.abs(G)).reshape(len(G), -1),
        np.degrees(np.unwrap(np.angle(G), axis=1)).reshape(len(G), -1),
    )
    for values, table in ((gains, gain), (steps, step), (magnitudes, bode.magnitude.table), (phases, bode.phase.table)):
        assert inside(values, table, "worst_").all()
        assert at_most((~inside(values[:400], table)).sum(), 400, 0.05 * (len(table) if table is gain else 1))
        assert several or (table["worst_upper"] - table["worst_lower"] <= 1.6 * np.ptp(values, axis=0) + 1e-6).all()
    assert several or gain.to_numpy()[0, 3:] == pytest.approx([gains.min(), gains.max()], rel=1e-7)
    assert fit.probability_stable() > 0.999
    assert fit.step(5).plot().get_legend_handles_labels()[1] == ["guaranteed", "95 % limits", "value"]
    assert len(bode.plot()) == 2
    G, h = fit.halfspaces()
    assert (G @ fit.params <= h).all()


def test_an_integrator_is_stable_only_by_chance():
    rng = np.random.default_rng(3)
    u = rng.standard_normal(80)
    given = {"u": u, "y": np.cumsum(np.roll(u, 1) + rng.uniform(-0.1, 0.1, 80)), "na": 1, "nb": 1, "noise": NOISE}
    fit = tf.arx(**given)
    exact = tf.arx(**given, bounds={"a1": (-1, None)}).problem.set.volume() / fit.problem.set.volume()
    assert exact - 0.03 < fit.probability_stable() <= exact
    assert np.isinf(fit.dc_gain()["worst_upper"]).all()


def test_prediction_and_simulation_are_distinct():
    fit, new = arx(record(4)), record(5)
    one_step = new["y"][3:] - np.array([1, *TRUTH[:2]]) @ [new["y"][3:], new["y"][2:-1], new["y"][1:-2]]
    one_step += TRUTH[2:] @ [new["u"][1:-2], new["u"][:-3]]
    assert inside(one_step, fit.predict(new), "worst_")
    assert fit.check(new).passed
    free = signal.lfilter([0, 0, 1, 0.4], [1, -1.2, 0.5], new["u"])
    assert inside(free, fit.simulate(new["u"]).table, "worst_")
    assert inside(free[13:], fit.simulate(new["u"][10:], initial=free[10:13]).table, "worst_")
    with pytest.raises(tf.InputError, match="simulate"):
        fit.predict({"u": new["u"]})


def test_a_sensor_bound_is_not_an_equation_bound():
    rng = np.random.default_rng(6)
    u = rng.choice([-1.0, 1.0], 300)
    data = {"u": u, "y": signal.lfilter([0, 0, 1, 0.4], [1, -1.2, 0.5], u) + rng.uniform(-0.02, 0.02, 300)}
    with pytest.raises(tf.InconsistentDataError, match="sensor_bound"):
        arx(data, noise=tf.Bounded(bound=0.02))
    found = arx(data, noise=tf.Learned(), sensor_bound=0.02).estimate
    assert covers(found, TRUTH)
    assert (found.upper - found.lower).max() < 0.006
    with pytest.raises(tf.InputError, match="noise must have limits"):
        arx(data, noise=tf.Gaussian(), sensor_bound=0.02)


@pytest.mark.parametrize(
    "noise",
    [tf.Learned(), tf.Gaussian(), tf.Bounded(bound=0.1), tf.Density(stats.norm(0, 0.058)), tf.UniformBall(radius=0.62)],
    ids=repr,
)
def test_every_noise_model_with_several_outputs(noise):
    data = states(7)
    fit = tf.state_space(states=pd.DataFrame(data["states"], columns=["p", "v"]), u=data["u"], noise=noise, risk=0.01)
    assert covers(fit.estimate, np.c_[A, B].ravel())
    assert pickle.loads(pickle.dumps(fit)).predict().loc["v"].shape == (100, 5)
    assert isinstance(noise, tf.UniformBall) or fit.check(states(8)).passed
    assert fit.dc_gain().loc[("p", "u0"), "value"] == pytest.approx(np.linalg.solve(np.eye(2) - A, B)[0, 0], rel=0.05)


def test_the_report_of_several_outputs(tmp_path):
    data = states(7)
    frame = pd.DataFrame(data["states"], columns=["p", "v"])
    fit = tf.state_space(states=frame, u=data["u"], risk=0.3)  # a large risk needs few draws for the Bode envelopes
    fit.report(tmp_path / "page.html")
    assert "A[1,1]" in (tmp_path / "page.html").read_text("utf-8")


def test_the_command(run):
    pd.DataFrame(record(9)).mask(lambda frame: frame.index.to_series() == 50, axis=0).to_csv("r.csv", index=False)
    code, out, _ = run(
        "arx",
        "r.csv",
        "--na",
        2,
        "--nb",
        2,
        "--nk",
        2,
        "--noise",
        "uniform:0.1",
        "--json",
        "--predict",
        "r.csv",
        "--report",
        "r.html",
    )
    found = json.loads(out)
    assert (code, len(found["predictions"])) == (0, 144)
    assert found["gain"][0]["worst_lower"] < 1.4 / 0.3 < found["gain"][0]["worst_upper"]
    Path("r.csv").write_text(Path("r.csv").read_text("utf-8").replace("\n,\n", "\n\n"))
    assert "Line 52 is empty" in run("arx", "r.csv", "--na", 2, "--nb", 2)[2]


def test_a_response_that_overflows_has_no_limits():
    u = record(0, 20)["u"]
    fit = tf.arx(u=u, y=signal.lfilter([0, 1], [1, -3], u).round(2), na=1, nb=1, noise=tf.Rounded(step=0.01))
    assert fit.step(800).table["upper"].iloc[-1] == np.inf
