"""Tuned controllers, uncertainty weights, and filters that are made from a fit."""

import json

import control
import numpy as np
import pytest
from references import loops
from references.loops import PLANTS, record, system
from scipy import signal

import tightfit as tf
from tightfit.cli import main

Z = np.exp(1j * loops.ANGLES[::5])


def responses(fit, params):
    P, Q = fit.model.structure.polynomials(params)
    delays = Z ** -np.arange(P.shape[1])[:, None]
    return (Q[..., 0, 0] @ delays) / (1 - P[..., 0, 0] @ delays)


@pytest.mark.parametrize("name", ["a resonance", "a negative gain", "an integrator", "an unstable pole"])
def test_a_guaranteed_design_meets_its_target_on_the_true_plant(name):
    loop = tf.arx(**record(*PLANTS[name], seed=1, bound=0.1), noise=tf.Bounded(bound=0.1)).tune(
        "PI", sensitivity_peak=1.5
    )
    assert 1.48 < loop.table().loc["sensitivity_peak", "worst_upper"] <= 1.5
    assert loops.margins(system(*PLANTS[name]) * loop.controller)[0] <= 1.5


def test_no_pi_controller_has_more_integral_gain():
    plant = system(*PLANTS["a delay"])
    loop = tf.arx(**record(*PLANTS["a delay"], seed=1, bound=1e-5), noise=tf.Bounded(bound=1e-5)).tune()

    # For each kp, the first ki at which |a + ki b| falls to the margin is the smaller root of a quadratic.
    a = 1 + plant(Z) * np.linspace(0, 2, 1001)[:, None]
    b = plant(Z) * (Z + 1) / (Z - 1) / 2
    room = np.abs(a) ** 2 - 1 / 1.6**2
    approach = -(a * b.conj()).real
    discriminant = approach**2 - np.abs(b) ** 2 * room
    touches = (approach > 0) & (discriminant >= 0)
    first = np.where(touches, room / np.where(touches, approach + np.sqrt(np.abs(discriminant)), 1), np.inf).min(axis=1)
    best = first[np.logical_and.accumulate((room > 0).all(axis=1))].max()
    assert 0.985 * best < loop.gains["ki"] <= 1.0005 * best  # the last factor is for the grid of kp


@pytest.mark.parametrize("kind", ["PI", "PID"])
def test_a_probable_design_holds_for_new_draws(kind):
    fit = tf.arx(**record(*PLANTS["a delay"], seed=1, bound=0.3), noise=tf.Uniform(bound=0.3), dt=0.1)
    loop = fit.tune(kind)
    peaks = 1 / np.abs(1 + responses(fit, fit.problem.sample(2000, rng=9)) * loop.controller(Z)).min(axis=1)
    assert loop.table().loc["sensitivity_peak", "upper"] <= 1.6
    assert (peaks > 1.6).mean() < 0.035
    assert np.quantile(peaks, 0.99) > 1.58  # so little gain is given away
    s = control.tf("s")
    gains = {"kd": 0, "filter_time": 0} | loop.gains
    stated = gains["kp"] + gains["ki"] / s + gains["kd"] * s / (1 + gains["filter_time"] * s)
    assert stated.sample(0.1, "tustin")(Z) == pytest.approx(loop.controller(Z), 1e-6)
    assert ("kd" in loop.gains) == (kind == "PID")


def test_a_gain_of_unknown_sign_cannot_be_tuned():
    for noise in (tf.Uniform(bound=1), tf.Bounded(bound=1.3)):
        fit = tf.fir(u=[1, -1, 1, 1], y=[0, 0.1, 0.1, -0.1], taps=1, nk=1, noise=noise, bounds=(-0.5, 0.7))
        with pytest.raises(tf.ConvergenceError, match="certain sign"):
            fit.tune()


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"kind": "PD"}, '"PI" or "PID"'), ({"sensitivity_peak": 1}, "above 1"), ({}, "nothing limits the gain")],
)
def test_a_bad_goal_is_refused(options, cause):
    with pytest.raises(tf.InputError, match=cause):
        tf.fir(u=[1, 2, 3], y=[2, 4, 6], taps=1, noise=tf.Bounded(bound=0.1)).tune(**options)


def relative_errors(fit, weight, params):
    assert np.abs(np.r_[weight.poles(), weight.zeros(), 0]).max() < 1
    return (np.abs(responses(fit, params) / fit.to_control()(Z) - 1) / np.abs(weight(Z))).max(axis=1)


@pytest.mark.parametrize(
    ("name", "order"), [("two lags", 0), ("two lags", 3), ("a resonance", 2), ("an unstable pole", 1)]
)
def test_a_guaranteed_weight_covers_every_vertex(name, order):
    fit = tf.arx(**record(*PLANTS[name], seed=1, bound=0.1), noise=tf.Bounded(bound=0.1))
    weight = fit.uncertainty_weight(order=order)
    assert len(weight.poles()) == order
    assert 0.7 < relative_errors(fit, weight, fit.problem.set.vertices()).max() <= 1


def test_a_probable_weight_covers_new_draws():
    fit = tf.arx(**record(*PLANTS["two lags"], seed=1, bound=0.1), noise=tf.Uniform(bound=0.1))
    errors = relative_errors(fit, fit.uncertainty_weight(), fit.problem.sample(2000, rng=9))
    assert 0.005 < (errors > 1).mean() < 0.05


@pytest.mark.parametrize("noise", [tf.Bounded, tf.Uniform])
def test_a_weight_covers_several_outputs(noise):
    rng = np.random.default_rng(0)
    u = rng.choice([-1.0, 1.0], 100)
    y = np.c_[signal.lfilter([0, 1, 0.3], 1, u), signal.lfilter([0, -0.5, 0.4], 1, u)] + rng.uniform(
        -0.1, 0.1, (100, 2)
    )
    fit = tf.fir(u=u, y=y, taps=2, nk=1, noise=noise(bound=0.1))
    nominal = fit.to_control()(Z)[:, 0]
    true = np.array([1 / Z + 0.3 / Z**2, -0.5 / Z + 0.4 / Z**2])
    errors = np.linalg.norm(true - nominal, axis=0) / np.linalg.norm(nominal, axis=0)
    assert 0.05 < (errors / np.abs(fit.uncertainty_weight(1)(Z))).max() <= 1


@pytest.mark.parametrize("noise", [tf.Bounded, tf.Uniform])
def test_no_weight_covers_a_pole_on_either_side_of_the_circle(noise):
    fit = tf.arx(u=[1, 1, -1, -1, 1], y=[0, 1, 2, 1, 0], na=1, nb=1, noise=noise(bound=0.1))
    with pytest.raises(tf.ConvergenceError, match="either side"):
        fit.uncertainty_weight()


def test_a_filter_takes_a_fit_with_its_limits_and_its_offset():
    given = record(*PLANTS["two lags"], seed=1, bound=0.01)
    given["y"] = given["y"] + 3
    fit = tf.arx(**given, offset=True, noise=tf.Bounded(bound=0.01))
    noises = {"process_noise": tf.Bounded(bound=0.01), "measurement_noise": tf.Bounded(bound=0.25), "initial": (-9, 9)}
    tracker = tf.Filter.from_control(fit, **noises)
    y, u = given["y"][:60], np.c_[given["u"], np.ones(200)][:60]
    track = tracker.run((2 * y).round() / 2, u)
    assert tracker.inputs == ("u", "one")
    assert ((track.worst_lower[:, 0] <= y) & (y <= track.worst_upper[:, 0])).all()
    widths = (track.worst_upper - track.worst_lower)[:, 0]
    exact = tf.Filter.from_control(fit, A_bound=None, B_bound=None, **noises).run((2 * y).round() / 2, u)
    assert (exact.worst_upper - exact.worst_lower)[:, 0].mean() < widths.mean() < 0.4
    with pytest.raises(tf.InputError, match="nk=1"):
        tf.Filter.from_control(tf.fir(u=[1, 2], y=[2, 4], taps=1, noise=tf.Bounded(bound=0.1)), **noises)


def test_a_filter_takes_a_fit_only_if_its_orders_are_said_to_be_right():
    given = record(*PLANTS["two lags"], seed=1, bound=0.01) | {"noise": tf.Gaussian()}
    noises = {"process_noise": tf.Bounded(bound=0.01), "measurement_noise": tf.Bounded(bound=0.25), "initial": (-9, 9)}
    with pytest.raises(tf.InputError, match="model_error=0"):
        tf.Filter.from_control(tf.arx(**given), **noises)
    y = given["y"][:20]
    track = tf.Filter.from_control(tf.arx(**given, model_error=0), **noises).run((2 * y).round() / 2, given["u"][:20])
    assert ((track.worst_lower[:, 0] <= y) & (y <= track.worst_upper[:, 0])).all()


def test_the_command_tunes_a_record_and_its_saved_fit_alike(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    given = record(*PLANTS["two lags"], seed=1)
    np.savetxt("record.csv", np.c_[given["u"], given["y"]], delimiter=",", header="u,y", comments="")

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return stop.value.code, "".join(capsys.readouterr())

    options = "--sensitivity-peak 1.4 --json"
    code, text = run(f"tune record.csv --na 2 --nb 2 --noise bounded:0.02 --save fit.json --output m.csv {options}")
    found = json.loads(text)
    assert (code, found["proved_stable"]) == (0, True)
    assert 1.39 < found["margins"][0]["worst_upper"] <= 1.4
    assert "delay_margin" in (tmp_path / "m.csv").read_text()
    assert json.loads(run(f"tune fit.json {options}")[1])["gains"] == pytest.approx(found["gains"])
    assert run("tune fit.json --na 3")[0] == run("tune record.csv --kind PD")[0] == 2
