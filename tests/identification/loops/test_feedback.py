"""A loop's margins, its proof of stability and its step response, against python-control on the true plant."""

import json
from dataclasses import replace
from functools import cache

import control
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from references import loops
from references.loops import PLANTS, record, system
from scipy import signal

import tightfit as tf
from tightfit.identification.loops import margins, proof
from tightfit.identification.loops.controller import Controller
from tightfit.identification.loops.plants import UncertainPlant
from tightfit.identification.model_error.plants import Plants

CONTROLLERS = {
    "two lags": ([1.1, -0.95], [1, -1]),
    "a delay": ([0.5, -0.4], [1, -1]),
    "a resonance": ([0.03, 0], [1, -1]),
    "an inverse response": ([0.5, -0.44], [1, -1]),
    "a negative gain": ([-0.008, 0.006], [1, -1]),
    "an integrator": ([1.2, -1.15], [1, -1]),
    "an unstable pole": ([0.9, -0.8], [1, -1]),
}
#: python-control interpolates between its frequencies.
REFERENCE_ERROR = 2e-5


@cache
def fitted(name, noise=tf.Bounded, bound=0.02):
    return tf.arx(**record(*PLANTS[name], seed=0, bound=bound), noise=noise(bound=bound))


def holds(table, values, slack=0.0):
    lower, upper = table["worst_lower"].to_numpy(), table["worst_upper"].to_numpy()
    return bool(
        ((lower * (1 - np.sign(lower) * slack) <= values) & (values <= upper * (1 + np.sign(upper) * slack))).all()
    )


def step_of(L, steps):
    closed = control.feedback(L, np.eye(L.noutputs))
    return np.moveaxis(control.step_response(closed, np.arange(steps) * L.dt, squeeze=False).outputs, -1, 0).ravel()


def with_model_error(fit, controller, size):
    plant = UncertainPlant.of(Plants.of(fit.model, fit.solution))
    vars(plant)["set"] = replace(plant.set, model_error=plant.set.model_error + size)
    return tf.Loop(plant, Controller.checked(controller, plant.dt, *plant.set.model_error.shape))


@pytest.mark.parametrize("name", PLANTS)
def test_the_margins_and_the_step_are_those_of_python_control(name):
    fit = fitted(name)
    loop = fit.feedback(CONTROLLERS[name])
    table = loop.table()
    true = system(*PLANTS[name]) * loop.controller
    assert loop.proved_stable
    assert loop.probability_stable() == 1
    assert table["value"].to_numpy() == pytest.approx(
        loops.margins(fit.to_control() * loop.controller), REFERENCE_ERROR
    )
    assert holds(table, loops.margins(true))
    assert (table["worst_upper"] < 1.25 * table["worst_lower"]).all()
    step = loop.step(40).table
    assert step["value"].to_numpy() == pytest.approx(step_of(fit.to_control() * loop.controller, 40), abs=1e-9)
    assert holds(step, step_of(true, 40))


@pytest.mark.parametrize("name", PLANTS)
def test_the_guarantee_holds_at_every_vertex_of_a_wide_set(name):
    fit = fitted(name, bound=0.2)
    loop = fit.feedback(CONTROLLERS[name])
    plants = loop._plant.at(fit.problem.set.vertices())
    A, B = plants.by_lag(9)
    found = margins.margins_of(plants, loop._controller)
    assert loop.proved_stable
    assert holds(loop.table(), found)
    assert loop.table()["worst_upper"].iloc[0] < 1.1 * found[:, 0].max()
    step = loop.step(30).table
    for a, b in list(zip(A[..., 0, 0], B[..., 0, 0], strict=True))[:6]:
        assert holds(step, step_of(system(b, a) * loop.controller, 30))


@pytest.mark.parametrize("name", PLANTS)
def test_a_loop_just_past_its_gain_margin_is_never_proved_stable(name):
    controller = control.tf(*CONTROLLERS[name], 1)
    true = system(*PLANTS[name]) * controller
    margin = loops.margins(true)[1]
    past, short = (
        (1.01 * margin, 0.99 * margin) if not loops.is_stable(1.01 * margin * true) else (0.99 / margin, 1.01 / margin)
    )
    assert not loops.is_stable(past * true)
    for bound in (1e-5, 0.02, 0.2):
        assert not fitted(name, bound=bound).feedback(past * controller).proved_stable
    assert fitted(name, bound=1e-5).feedback(short * controller).proved_stable


def test_the_proof_holds_between_its_frequencies(monkeypatch):
    """From a grid that steps right over a sharp resonance."""
    b, a = [0, 0.001], [1, -2 * 0.9995 * np.cos(1.03), 0.9995**2]
    fit = tf.arx(**record(b, a, seed=0, bound=1e-7), noise=tf.Bounded(bound=1e-7))
    monkeypatch.setattr(margins, "loop_angles", lambda P: np.linspace(0, np.pi, 5))
    stable, unstable = control.tf([0.7], [1, 0], 1), control.tf([1.1], [1, 0], 1)
    assert loops.is_stable(system(b, a) * stable)
    assert not loops.is_stable(system(b, a) * unstable)
    assert not fit.feedback(unstable).proved_stable
    cover = fit.feedback(stable)._margins.cover
    peak = 1 / np.abs(1 + (system(b, a) * stable)(np.exp(1j * np.linspace(1.02, 1.04, 20_001)))).min()
    assert 3 < peak <= proof.guaranteed_margins(cover)[1][0]


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.sampled_from(list(PLANTS)), st.floats(-1.5, 1.5), st.floats(-0.9, 0.98), st.floats(-0.9, 1))
def test_any_controller_is_judged_as_its_poles_say(name, log_gain, zero, pole):
    controller = control.tf(np.array([1, -zero]) * CONTROLLERS[name][0][0] * 10**log_gain, [1, -pole], 1)
    fit = fitted(name)
    loop = fit.feedback(controller)
    true = system(*PLANTS[name]) * controller
    assert np.isfinite(loop.table()["value"].iloc[0]) == loops.is_stable(fit.to_control() * controller)
    assert loops.is_stable(true) or not loop.proved_stable
    assert holds(loop.table(), loops.margins(true), REFERENCE_ERROR)


@pytest.mark.parametrize(("lag", "sign"), [(0, -1), (1, 1), (7, -1), (30, 1)])
def test_a_model_error_is_within_the_guarantee(lag, sign):
    fit = fitted("two lags", bound=1e-5)
    loop = with_model_error(fit, CONTROLLERS["two lags"], 0.1)
    true = (system(*PLANTS["two lags"]) + system(np.eye(lag + 1)[lag] * 0.1 * sign, [1])) * loop.controller
    assert loop.proved_stable
    assert holds(loop.table(), loops.margins(true))
    assert holds(loop.step(50).table, step_of(true, 50))
    assert not holds(fit.feedback(loop.controller).table(), loops.margins(true))


def test_a_model_error_costs_what_the_small_gain_theorem_says():
    fit = fitted("two lags", bound=1e-5)
    controller = control.tf(*CONTROLLERS["two lags"], 1)
    most = 1 / np.abs(control.feedback(controller, system(*PLANTS["two lags"]))(np.exp(1j * loops.ANGLES))).max()
    assert with_model_error(fit, controller, 0.98 * most).proved_stable
    assert not with_model_error(fit, controller, 1.001 * most).proved_stable


def test_the_probable_limits_are_the_quantiles_of_the_plants():
    fit = fitted("two lags", tf.Uniform, 0.2)
    loop = fit.feedback(CONTROLLERS["two lags"])
    table = loop.table()
    plants = loop._plant.at(fit.problem.sample(3000, rng=5))
    A, B = plants.by_lag(9)
    found = margins.margins_of(plants, loop._controller)
    outside = ((found < table["lower"].to_numpy()) | (found > table["upper"].to_numpy())).mean(axis=0)
    assert ((outside > 0.02) & (outside < 0.058)).all()
    for j in range(3):
        assert found[j] == pytest.approx(
            loops.margins(system(B[j, :, 0, 0], A[j, :, 0, 0]) * loop.controller), REFERENCE_ERROR
        )
    step = loop.step(30).table
    responses = np.array([step_of(plant * loop.controller, 30) for plant in fit.to_control(40)])
    assert ((step["lower"].to_numpy() <= responses) & (responses <= step["upper"].to_numpy())).all(axis=1).mean() > 0.8


def test_the_probability_of_stability_is_the_share_of_stable_plants():
    fit = fitted("two lags", tf.Uniform, 0.2)
    gain = 0.98 * fit.feedback(1).table().loc["gain_margin", "value"]
    loop = fit.feedback(gain)
    A, B, C, _ = fit.scenarios(4000)
    share = (np.abs(np.linalg.eigvals(A - gain * B @ C)).max(axis=1) < 1).mean()
    assert 0.5 < share < 0.95
    assert share - 0.06 < loop.probability_stable() < share + 0.01
    assert not loop.proved_stable
    assert loop.table().loc["sensitivity_peak", "upper"] == np.inf
    assert loop.table()["lower"].iloc[1:].tolist() == [0, 0, 0]
    assert "probability of at least" in str(loop)


def test_every_form_of_a_controller_gives_the_same_loop():
    fit = tf.arx(**record(*PLANTS["two lags"], seed=0), noise=tf.Bounded(bound=0.02), dt=0.5)
    continuous = control.tf([1.0, 0.3], [1, 0])
    sampled = continuous.sample(0.5, "tustin")
    pair = sampled.num[0][0], sampled.den[0][0]
    expected = loops.margins(fit.to_control() * sampled)
    lti = signal.lti([1.0, 0.3], [1, 0])
    for form in (
        continuous,
        control.ss(continuous),
        control.ss(sampled),
        pair,
        lti,
        lti.to_zpk(),
        lti.to_ss(),
        signal.dlti(*pair),
    ):
        assert fit.feedback(form)._margins.nominal() * [1, 1, 1, 0.5] == pytest.approx(expected, REFERENCE_ERROR)
    assert fit.feedback(continuous).table()["value"].to_numpy() == pytest.approx(expected, REFERENCE_ERROR)


@pytest.mark.parametrize(
    ("controller", "cause"),
    [
        ("PI", "must be a linear system"),
        (([1], [1], [1]), "must be a pair"),
        (([1, 2], [0, 0]), "denominator is zero"),
        (([np.nan], [1]), "NaN"),
        (control.tf([1, 1, 1], [1, 0]), "more zeros than poles"),
        (control.tf([1], [1, -1], 0.1), "steps of 0.1"),
        (control.tf([1], [1, 0], None), "dt=None"),
        (([1, -1], [1, -2, 1]), "cancelled"),
        (control.ss([], [], [], np.eye(2)), "2 inputs"),
        (([1], np.ones(300)), "at most 201"),
    ],
)
def test_a_bad_controller_is_refused(controller, cause):
    with pytest.raises(tf.InputError, match=cause):
        fitted("two lags").feedback(controller)


def test_an_unstable_loop_has_no_margins():
    loop = fitted("two lags").feedback(-1)
    assert loop.table()["value"].tolist() == [np.inf, 0, 0, 0]
    assert "unstable with the fitted plant" in str(loop)
    assert json.loads(json.dumps(loop.to_dict(), allow_nan=False))["probability_stable"] is None
    assert loop.plot().get_xlabel() == "real part of the loop gain"
    with pytest.raises(tf.InputError, match="no probability"):
        loop.probability_stable()


A2, B2 = np.array([[0.8, 0.1], [0.05, 0.7]]), np.array([[0.3, 0.1], [-0.05, 0.4]])


@cache
def two_by_two():
    rng = np.random.default_rng(0)
    u = rng.choice([-1.0, 1.0], (200, 2))
    x = signal.dlsim(
        (A2, np.c_[B2, np.eye(2)], np.eye(2), np.zeros((2, 4)), 1), np.c_[u, rng.uniform(-0.03, 0.03, (200, 2))]
    )[1]
    return tf.state_space(states=x, u=u, noise=tf.Uniform(bound=0.03))


@pytest.mark.filterwarnings("ignore:Badly conditioned")
def test_several_loops_are_broken_one_at_a_time():
    fit = two_by_two()
    K = control.append(control.ss(control.tf([1.2, -0.9], [1, -1], 1)), control.ss(control.tf([0.9], [1, -0.2], 1)))
    loop = fit.feedback(K)
    table = loop.table()

    def reference(plant):
        S = control.feedback(control.ss([], [], [], np.eye(2), 1), plant * K)
        peak = np.linalg.norm(S(np.exp(1j * loops.ANGLES)), 2, axis=(0, 1)).max()
        return [peak, *np.min([loops.margins(1 / control.tf(S[i, i]) - 1)[1:] for i in range(2)], axis=0)]

    plant = control.ss(A2, B2, np.eye(2), 0, 1)
    assert table["value"].to_numpy() == pytest.approx(reference(fit.to_control()), REFERENCE_ERROR)
    assert loop.proved_stable
    assert holds(table, reference(plant))
    assert (table["worst_lower"] < table["lower"]).all()
    assert (table["upper"] < table["worst_upper"]).all()
    assert holds(loop.step(20).table, step_of(plant * K, 20))

    wrong = plant + control.ss(np.zeros((2, 2)), np.eye(2), np.full((2, 2), 0.05), 0, 1)
    widened = with_model_error(fit, K, 0.05)
    assert reference(wrong)[0] > table["worst_upper"].iloc[0]
    assert reference(wrong)[0] < widened._margins.guaranteed()[1][0] < np.inf
    assert holds(widened.step(20).table, step_of(wrong * K, 20))

    limit = next(gain for gain in np.geomspace(2, 4, 70) if not loops.is_stable(plant * K * gain))
    assert limit > 2
    assert not fit.feedback(K * limit).proved_stable


def test_the_report_has_the_margins_and_keeps_text_as_text(tmp_path):
    fitted("two lags", tf.Uniform, 0.2).feedback(CONTROLLERS["two lags"]).report(tmp_path / "loop.html", title="<b>")
    page = (tmp_path / "loop.html").read_text("utf-8")
    assert all(text in page for text in ("&lt;b&gt;", "proved stable", "phase_margin", "Nyquist", "[1.1, -0.95]"))
