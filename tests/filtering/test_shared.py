"""Errors that the steps share, against hand-made states, the Kalman filter, the GUM and simulated truths."""

import numpy as np
import pytest
from filters import filter_for, filter_of, held
from references.machines import MACHINES
from references.systems import MANUAL
from scipy import stats

import tightfit as tf

U = tf.Uniform
BIAS = tf.Shared(U(bound=0.5), name="bias")
COMMON = tf.Shared(U(bound=0.5), name="bias", by=["all"])
WALK = {"A": 1, "C": 1, "process_noise": U(bound=0.02), "initial": (-9, 9)}
STILL = WALK | {"process_noise": U(bound=0)}
PAIR = STILL | {"C": [[1], [1]]}


def half(track, kind=""):
    return (getattr(track, f"{kind}upper") - getattr(track, f"{kind}lower")) / 2


def test_the_guarantee_is_that_of_states_added_by_hand():
    rng = np.random.default_rng(0)
    x, u, y = MANUAL.driven_by(rng.uniform(-1, 1, (30, 1)) + 0.4, rng.uniform(-1, 1, (30, 1)))
    load = tf.Shared(U(low=0, high=MANUAL.w), name="load")
    noises = {"process_noise": U(bound=MANUAL.w) + load, "measurement_noise": U(bound=MANUAL.v) + BIAS}
    options = {"risk": None, "window": 40}
    tracker = filter_for(MANUAL, **noises, **options)
    A = np.block([[MANUAL.A, MANUAL.G, np.zeros((2, 1))], [np.zeros((2, 2)), np.eye(2)]])
    matrices = {"A": A, "B": np.eye(4, 2), "G": np.vstack([MANUAL.G, [[0], [0]]]), "C": np.c_[MANUAL.C, 0, 1]}
    by_hand = filter_for(MANUAL, **matrices, **options, initial=([-3, -3, 0, -0.5], [3, 3, MANUAL.w, 0.5]))
    expected = by_hand.smooth(y, u)
    assert tracker.smooth(y, u).upper == pytest.approx(expected.upper[:, :2], abs=1e-7)
    assert tracker.smooth(y, u, target="shared").lower == pytest.approx(expected.lower[:, 2:], abs=1e-7)
    assert tracker.run(y, u).lower == pytest.approx(by_hand.run(y, u).lower[:, :2], abs=1e-7)
    assert tracker.limits("shared").names == ("load", "bias")
    ahead = by_hand.forecast(5, [0, 0], target=[1, -1, 0, 0])
    assert tracker.forecast(5, [0, 0], target=[1, -1]).upper == pytest.approx(ahead.upper, abs=1e-7)
    assert tracker.set.halfspaces()[0].shape[1] == tracker.sample(3).shape[1] == 2
    assert tracker.set.contains([MANUAL.A @ x[-1] + u[-1], [999, 0]]).tolist() == [True, False]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["linear", "outliers", "continuous", "nonlinear"])
def test_the_guarantee_holds_with_every_error_at_its_bound(kind, seed):
    rng = np.random.default_rng(seed)
    w, v = rng.choice([-1, 1], (2, 25, 2))
    load, bias = rng.choice([-1, 1], (2, 2))
    pushes = 0.02 * w + 0.05 * load
    model = {"A": np.diag([0.9, 1.0]), "C": [[1, 0], [1, 1]], "outliers": (1, 6) if kind == "outliers" else None}
    step = lambda x, push: [0.9, 1] * x + push  # noqa: E731
    if kind == "continuous":
        model |= {"A": np.diag([-1.0, 0.0]), "continuous": True, "dt": 0.5, "disturbance": np.eye(2)}
        step = lambda x, push: [np.exp(-0.5), 1] * x + [-np.expm1(-0.5), 0.5] * push  # noqa: E731
    if kind == "nonlinear":
        model = {"transition": ["0.9 * tanh(x0)", "x1"], "measurement": ["x0", "x0 + x1 + 0.1 * x1**3"]}
        step = lambda x, push: np.array([0.9 * np.tanh(x[0]), x[1]]) + push  # noqa: E731
    x = [np.array([0.5, -0.5])]
    for push in pushes[:-1]:
        x.append(step(x[-1], push))
    x = np.array(x)
    y = np.c_[x[:, 0], x.sum(axis=1) + (kind == "nonlinear") * 0.1 * x[:, 1] ** 3] + 0.1 * v + [0.5, 0.3] * bias
    y[[7, 16], 0] += 30 * (kind == "outliers")
    tracker = tf.Filter(
        **model,
        process_noise=U(bound=0.02 + 1e-12) + tf.Shared(U(bound=[0.05, 0.05])),
        measurement_noise=U(bound=0.1 + 1e-12) + tf.Shared(U(bound=[0.5, 0.3])),
        initial=(-2, 2),
        risk=None,
    )
    assert held(tracker.smooth(y, target="shared"), np.r_[0.05 * load, [0.5, 0.3] * bias], "worst_").all()
    assert held(tracker.smooth(y), x, "worst_").all()
    track = tracker.run(y)
    assert held(track, x, "worst_").all()
    assert half(track, "worst_")[-1].max() < 2
    assert {(7, "y0"), (16, "y0")} <= set(track.suspects) or kind != "outliers"


@pytest.mark.parametrize(
    "model",
    [
        {"A": 0.9, "C": [[1], [1]], "outliers": (1, 5)},
        {"A": np.log(0.9), "C": [[1], [1]], "continuous": True, "dt": 1},
        {"transition": "0.9 * x0", "measurement": ["x0", "x0"]},
    ],
)
def test_every_kind_of_model_has_a_probable_box_that_keeps_the_bias(model):
    rng = np.random.default_rng(4)
    x = np.zeros((12, 1))
    for k in range(11):
        x[k + 1] = 0.9 * x[k] + rng.uniform(-1, 1)
    y = x + 0.3 + rng.uniform(-0.05, 0.05, (12, 2))
    tracker = tf.Filter(**model, process_noise=U(bound=1), measurement_noise=U(bound=0.05) + COMMON, initial=(-9, 9))
    track = tracker.run(y)
    assert held(track, x).mean() > 0.8
    assert half(track)[3:].min() > 0.2


def test_a_robot_with_biased_bearings():
    machine = MACHINES["unicycle, bearings"]
    x, u, y = machine.record(25)
    noise = U(bound=machine.v) + tf.Shared(U(bound=0.05), by=["all"])
    assert held(filter_of(machine, measurement_noise=noise).run(y + 0.05, u), x, "worst_").all()


@pytest.mark.parametrize("bias", [stats.uniform(-0.5, 1), stats.norm(0, 0.3), stats.triang(0.2, -0.2, 1)])
def test_the_probable_box_covers_unless_the_bias_is_called_independent(bias):
    stated = {"uniform": U(bound=0.5), "norm": tf.Gaussian(sd=0.3)}.get(bias.dist.name, tf.Density(bias))
    rng = np.random.default_rng(1)
    biases = bias.ppf((np.arange(400) + 0.5) / 400)
    shares = {True: [], False: []}
    for seed in range(4):
        x = np.cumsum(rng.uniform(-0.02, 0.02, 12))
        y = x + rng.uniform(-0.1, 0.1, 12)
        for is_shared, found in shares.items():
            noise = U(bound=0.1) + (tf.Shared(stated) if is_shared else stated)
            track = tf.Filter(**WALK, measurement_noise=noise, risk=0.2, rng=seed).run(y)
            # The same readings come from the state x − b with the bias b, so one run stands for 400.
            found.append(held(track, (x - biases[:, None])[:, :, None])[:, -1].mean())
    assert 0.78 < np.mean(shares[True]) < 0.87
    assert np.mean(shares[False]) < 0.65


@pytest.mark.parametrize(("sd", "steps"), [(0.1, 300), (1e-4, 60)])
def test_a_long_run_neither_shrinks_nor_swells_a_bias_that_cannot_be_seen(sd, steps):
    rng = np.random.default_rng(2)
    y = np.cumsum(rng.normal(0, 0.05, steps)) + rng.normal(0, sd, steps)
    noises = {
        "process_noise": tf.Gaussian(sd=0.05),
        "measurement_noise": tf.Gaussian(sd=sd) + tf.Shared(tf.Gaussian(sd=0.5)),
    }
    track = tf.Filter(**WALK | noises).run(y, target="shared")
    shares = stats.norm.cdf(track.upper, 0, 0.5) - stats.norm.cdf(track.lower, 0, 0.5)
    assert shares.reshape(-1, 20).mean(axis=1).min() > 0.93  # the probability holds on average over the steps
    assert 0.945 < np.median(shares[steps // 2 :]) < 0.975


def test_a_load_is_learned_nearly_as_well_as_by_the_kalman_filter():
    rng = np.random.default_rng(3)
    y = np.cumsum(0.07 + rng.normal(0, 0.05, 60)) + rng.normal(0, 0.1, 60)
    load = tf.Gaussian(sd=0.05) + tf.Shared(tf.Gaussian(sd=0.1))
    tracker = tf.Filter(A=1, C=1, process_noise=load, measurement_noise=tf.Gaussian(sd=0.1), initial=(-3, 3))
    track = tracker.run(y, target="shared")
    steps = np.arange(60)
    covariance = 0.05**2 * np.minimum.outer(steps, steps) + 0.1**2 * np.eye(60)
    design = np.c_[np.ones(60), steps]
    weighted = np.linalg.solve(covariance, design).T
    posterior = np.linalg.inv(weighted @ design + np.diag([0, 100]))
    mean, sd = (posterior @ weighted @ y)[1], posterior[1, 1] ** 0.5
    assert track.value[-1, 0] == pytest.approx(mean, abs=sd / 2)
    assert 1.9 * sd < half(track)[-1, 0] < 2.8 * sd


def test_one_label_is_one_draw_and_a_size_for_each_sensor_is_a_draw_for_each():
    own = U(bound=0.01)
    for noise in (own + COMMON, [own + COMMON] * 2, U(bound=np.full((2, 2), 0.01)) + COMMON):
        tracker = tf.Filter(**PAIR, measurement_noise=noise)
        assert "bias is one draw for y0 and y1" in " ".join(tracker.run([[0, 0]]).summary().split())
        with pytest.raises(tf.InconsistentDataError):
            tracker.update([0.4, -0.4])
    labelled = tf.Shared(U(bound=0.5), name="bias", by=["a", "b"])
    for noise in (own + tf.Shared(U(bound=[0.5, 0.5]), name="bias"), [own + BIAS] * 2, own + labelled):
        tracker = tf.Filter(**PAIR, measurement_noise=noise)
        assert tracker.update([0.4, -0.4]).worst_upper == pytest.approx([0.11])
        assert tracker.limits("shared").names == ("bias[y0]", "bias[y1]")


def test_one_size_for_two_sensors_is_a_draw_each_in_the_worst_case_and_otherwise_refused():
    tracker = tf.Filter(**PAIR, measurement_noise=tf.Bounded(bound=0.01) + BIAS)
    assert tracker.update([0.4, -0.4]).worst_upper == pytest.approx([0.11])
    for own in (U(bound=0.01), U(bound=np.full((2, 2), 0.01))):
        with pytest.raises(tf.InputError, match="a draw each or one between them"):
            tf.Filter(**PAIR, measurement_noise=own + BIAS)


def test_each_group_of_steps_has_its_own_draw():
    noise = U(bound=0.01) + tf.Shared(U(bound=0.5), by=["a", "b", "a", "b"], name="day")
    tracker = tf.Filter(**STILL, measurement_noise=noise)
    assert tracker.run([0.4, -0.4, 0.4]).worst_upper[-1] == pytest.approx([0.11])
    assert tracker.limits("shared").names == ("day[y0 in group a]", "day[y0 in group b]")
    with pytest.raises(tf.InconsistentDataError):
        tracker.update(-0.3)


@pytest.mark.parametrize("seed", range(3))
def test_sizes_that_change_keep_what_the_gum_propagates(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.uniform(0.01, 0.03, 30)
    table = {"y0": sizes * rng.normal() + rng.normal(0, 0.002, 30), "u": sizes}
    forms = [
        {"noise": tf.Gaussian(sd=1), "times": "u"},
        {"noise": tf.Gaussian(sd="u")},
        {"noise": tf.Gaussian(sd=sizes)},
    ]
    noise = tf.Gaussian(sd=0.002) + tf.Shared(**forms[seed])
    tracker = tf.Filter(**STILL | {"initial": (-0.3, 0.3)}, measurement_noise=noise)
    for track in (tracker.smooth(table), tracker.run(table)):
        assert 0.9 < half(track)[-1, 0] / (1.96 * sizes.mean()) < 1.4


@pytest.mark.parametrize("shape", [np.sign, np.ones_like, lambda x: np.sign(np.sin(x))])
def test_a_datasheet_limits_each_row_whatever_its_shape(shape):
    x = np.linspace(-10, 10, 21)
    y = x + shape(x) * (0.0099 * np.abs(x) + 0.0198)
    noise = U(bound=1e-3) + tf.Shared(U(bound=tf.Datasheet("1 % of reading + 0.02")))
    tracker = tf.Filter(A=1, B=1, C=1, process_noise=U(bound=0), measurement_noise=noise, initial=(-20, 20))
    assert held(tracker.run(y, np.ones(21)), x[:, None], "worst_").all()


def test_a_datasheet_is_a_gain_and_an_offset_that_readings_do_not_average():
    noise = U(bound=1e-3) + tf.Shared(U(bound=tf.Datasheet("1 % of reading + 0.02")), name="meter")
    tracker = tf.Filter(**STILL, measurement_noise=noise)
    track = tracker.run(8 + np.random.default_rng(0).uniform(-1e-3, 1e-3, 30))
    assert half(track)[-1, 0] == pytest.approx(0.1 - (0.05 * 4 * 0.08 * 0.02) ** 0.5, rel=0.08)  # of a trapezium
    assert tracker.limits("shared").names == ("meter (gain)", "meter (offset)")


def test_noise_for_one_step_keeps_the_shared_errors():
    tracker = tf.Filter(**STILL, measurement_noise=U(bound=0.3) + BIAS)
    assert tracker.update(0.0, noise=U(bound=0.2)).worst_upper == pytest.approx([0.7])
    assert tracker.update(0.0, noise=U(bound=0.1) + BIAS).worst_upper == pytest.approx([0.6])
    with pytest.raises(tf.InputError, match="that the filter lacks"):
        tracker.update(0.0, noise=U(bound=0.1) + tf.Shared(U(bound=2), name="bias"))


def test_a_load_that_follows_an_input_is_saved_reported_and_forecast(tmp_path):
    load = U(bound=0.01) + tf.Shared(U(bound=0.1), times="u0", name="<gain>")
    sensor = U(bound=0.1) + tf.Shared(U(bound=0.5)) + tf.Shared(tf.Density(stats.triang(0.5, -0.1, 0.2)))
    tracker = tf.Filter(A=1, B=1, C=1, process_noise=load, measurement_noise=sensor, initial=(-9, 9))
    tracker.run([0, 1.05, 3.1], {"u0": [1, 2, 1]}).report(tmp_path / "track.html")
    assert "&lt;gain&gt; is one draw for w0" in (tmp_path / "track.html").read_text("utf-8")
    tracker.save(tmp_path / "filter.json")
    loaded = tf.load(tmp_path / "filter.json")
    assert loaded.update(4.2).to_dict() == tracker.update(4.2).to_dict()
    ahead = tracker.forecast(2, {"u0": [0, -3]})
    assert np.diff(half(ahead, "worst_")[:, 0]) == pytest.approx([0.31])
    assert loaded.predict({"u0": 0}).worst_upper == pytest.approx(ahead.worst_upper[0])
