"""Solutions of differential equations, their sensitivities and their enclosures, against closed forms and mpmath."""

import mpmath
import numpy as np
import pytest
from scipy import linalg, special

from tightfit.expressions.approximate import Approximate
from tightfit.expressions.expression import Expression
from tightfit.expressions.flow import Experiment, Flow
from tightfit.expressions.operations import FUNCTIONS
from tightfit.expressions.program import Program


def graph(text):
    return Expression.parse(text).root


def flow_of(rates, initial, parameters):
    return Flow({state: graph(text) for state, text in rates.items()}, list(map(graph, initial)), parameters, {})


def experiment(times):
    times = np.array(times, float)
    return Experiment(times, np.arange(len(times)), times[:1], Approximate(np.empty((1, 0))), 0.0)


def decay_chain(t, a, b, x0):
    return [x0 * np.exp(-a * t), x0 * a / (a - b) * (np.exp(-b * t) - np.exp(-a * t))]


def michaelis_menten(t, V, K):
    return [K * special.lambertw(5 / K * np.exp((5 - V * t) / K)).real]


def tank(t, k, h0):
    return [max(np.sqrt(h0) - k * t / 2, 0) ** 2]


def motor(t, R, J):
    """Its poles are near −1 and −1000."""
    return linalg.expm(t * np.array([[-1000 * R, -300, 12000], [0.3 / J, -0.02 / J, 0], [0, 0, 0]]))[:2, 2]


def oscillator(t, w):
    return [np.cos(w * t), -w * np.sin(w * t)]


def saturated(t, k):
    """It falls at the rate k until it is 1."""
    return [3 - k * t if k * t < 2 else np.exp(2 - k * t)]


#: The derivatives, the initial values, the parameters, the closed form, and the last time.
CASES = {
    "decay chain": ({"x": "-a * x", "z": "a * x - b * z"}, ["x0", "0"], {"a": 1.5, "b": 0.3, "x0": 4}, decay_chain, 8),
    "Michaelis–Menten": ({"s": "-V * s / (K + s)"}, ["5"], {"V": 1.0, "K": 0.7}, michaelis_menten, 8),
    "tank": ({"h": "-k * sqrt(h)"}, ["h0"], {"k": 0.4, "h0": 4}, tank, 7),
    "motor": (
        {"i": "1000 * (12 - R * i - 0.3 * w)", "w": "(0.3 * i - 0.02 * w) / J"},
        ["0", "0"],
        {"R": 1.0, "J": 0.11},
        motor,
        2,
    ),
    "oscillator": ({"x": "v", "v": "-w**2 * x"}, ["1", "0"], {"w": 2.0}, oscillator, 12),
    "kink": ({"x": "-k * min(x, 1)"}, ["3"], {"k": 0.9}, saturated, 5),
}


@pytest.mark.parametrize(
    ("rows", "stride"), [(7, 16), (301, 16), (301, 1)], ids=["explicit first", "filled in", "implicit"]
)
@pytest.mark.parametrize("name", CASES)
def test_solutions_and_sensitivities_match_the_closed_form(name, rows, stride):
    rates, initial, truth, exact, end = CASES[name]
    times = end * np.linspace(0, 1, rows) ** 2
    params = np.array(list(truth.values()), float)
    flow = flow_of(rates, initial, list(truth))
    flow._stride = stride
    solved = flow.solved(params[None], tuple(range(len(params))), [experiment(times)], rows)

    def states(params):
        return np.transpose([exact(t, *params) for t in times[:: rows // 7]])

    found = solved[:, 0, :: rows // 7].reshape(1 + len(params), len(rates), -1)
    np.testing.assert_allclose(found[0], states(params), atol=2e-8 * np.abs(found[0]).max())
    for slopes, step in zip(found[1:], np.diag(1e-5 * params), strict=True):
        quotients = (states(params + step) - states(params - step)) / (2 * step.sum())
        np.testing.assert_allclose(slopes, quotients, atol=1e-5 * np.abs(quotients).max())


def escapes(flow, box, end, points, exact, shrink=1.0):
    """How many of the states at these points are outside the enclosure on the box."""
    levels, slopes, centre = flow.linearised(experiment([end]), box)
    assert np.isfinite(levels).all()
    off = np.array([exact(end, *point) - slopes @ (point - centre) for point in points]) - levels.mean(axis=0)
    return int((np.abs(off) > shrink * np.ptp(levels, axis=0) / 2).sum())


@pytest.mark.parametrize("share", [1e-5, 0.02])
@pytest.mark.parametrize("name", CASES)
def test_no_solution_escapes_its_enclosure(name, share):
    rates, initial, truth, exact, end = CASES[name]
    end = 0.3 if name == "motor" else end
    box = np.outer([1 - share, 1 + share], list(truth.values()))
    shares = np.random.default_rng(0).uniform(-1, 2, (40, len(truth))).clip(0, 1)  # many are corners
    points = (box[0] + shares * (box[1] - box[0])).clip(*box)
    flow = flow_of(rates, initial, list(truth))
    assert escapes(flow, box, end, points, exact) == 0
    assert escapes(flow, box, end, points, exact, shrink=1e-4) > 0


def test_lotka_volterra_agrees_with_mpmath():
    rates = {"x": "a * x - x * z / 2", "z": "c * x * z - z"}
    flow = flow_of(rates, ["2", "1"], ["a", "c"])
    with mpmath.workdps(16):
        reference = mpmath.odefun(lambda _, s: [s[0] - s[0] * s[1] / 2, s[0] * s[1] / 4 - s[1]], 0, [2, 1], degree=14)
        exact = np.array(reference(6), float)
    truth = np.array([1, 0.25])
    np.testing.assert_allclose(flow.solved(truth[None], (), [experiment([6])], 1).ravel(), exact, rtol=2e-8)
    for box in (np.array([truth, truth]), np.array([truth, 1.003 * truth])):
        assert escapes(flow, box, 6, [truth], lambda *_: exact) == 0
    assert np.ptp(flow.linearised(experiment([6]), np.array([truth, truth]))[0], axis=0).max() < 1e-5


def test_a_choice_has_the_same_solution_alone_as_among_others():
    flow = flow_of({"x": "a * x**2 - x"}, ["1"], ["a"])
    params = np.random.default_rng(0).choice([-1e4, -1, 0.5, 3], (70, 1))  # stiff, plain, and blowing up
    together = flow.solved(params, (0,), [experiment([0.1, 2])], 2)
    for k in (0, 1, 2, 3, 68, 69):
        np.testing.assert_array_equal(flow.solved(params[[k]], (0,), [experiment([0.1, 2])], 2)[:, 0], together[:, k])
    assert np.isfinite(together[0, :, 0]).all()
    np.testing.assert_array_equal(np.isnan(together[0, :, 1]), params[:, 0] == 3)


def test_rows_that_a_step_passes_end_where_the_solution_does():
    flow = flow_of({"x": "a * x**2"}, ["1"], ["a"])
    times = np.linspace(0, 2, 201).repeat(2)
    params = np.random.default_rng(0).uniform(-2, 2, (40, 1))
    together = flow.solved(params, (), [experiment(times)], len(times))[0]
    left = 1 - params * times
    np.testing.assert_allclose(together[left > 0.02], 1 / left[left > 0.02], rtol=1e-6)
    assert np.isnan(together[left < 0]).all()
    np.testing.assert_array_equal(flow.solved(params[[35]], (), [experiment(times)], len(times))[0, 0], together[35])


def test_a_solution_that_blows_up_has_no_enclosure():
    levels, _, _ = flow_of({"x": "x**2"}, ["a"], ["a"]).linearised(experiment([2]), np.array([[0.4], [0.6]]))
    assert levels.ravel().tolist() == [-np.inf, np.inf]


def test_a_tank_may_start_empty_and_run_dry():
    dry = flow_of({"h": "-k * sqrt(max(h, 0))"}, ["1"], ["k"]).solved(np.ones((1, 1)), (0,), [experiment([1, 3])], 2)
    np.testing.assert_allclose(dry[0, 0], [0.25, 0], atol=1e-8)
    # With u = √h, the time to fill is −2 (u + log(1 − u)).
    filling = flow_of({"h": "1 - k * sqrt(h)"}, ["0"], ["k"])
    half = experiment([-2 * (0.5 + np.log(0.5))])
    assert filling.solved(np.ones((1, 1)), (0,), [half], 1)[0].item() == pytest.approx(0.25, rel=1e-7)
    assert escapes(filling, np.array([[1.0], [1.001]]), half.times[0], np.ones((1, 1)), lambda *_: 0.25) == 0


def test_every_function_has_the_value_that_numpy_gives_it():
    texts = [f"{name}({', '.join(['c', 'b', 'a'][: function.least])})" for name, function in FUNCTIONS.items()]
    texts = [text.replace("arccosh(c", "arccosh(b") for text in texts] + ["(c <= b) + 2 * (c == b)"]
    expressions = [Expression.parse(text) for text in texts]
    given = np.array([[2.5, 1.7, 0.6]])
    rates = {f"x{k}": expression.root for k, expression in enumerate(expressions)}
    flow = Flow(rates, [graph("0")] * len(rates), [], dict.fromkeys("abc", graph("0")))
    held = Experiment(np.ones(1), np.zeros(1, int), np.zeros(1), Approximate(given), 0.0)
    expected = Program(expressions, list("abc")).values(given[0])
    np.testing.assert_allclose(flow.solved(np.empty((1, 0)), (), [held], 1).ravel(), expected, rtol=1e-12)
