"""Outliers, conflicts, and sensors that are stuck."""

import itertools

import numpy as np
import pytest
from filters import filter_for, held
from references.systems import MANUAL, SYSTEMS, System, with_outliers

import tightfit as tf

TWO_SENSORS = System(MANUAL.A, MANUAL.G, [[1, 0], [1, 0]], 0.05, 0.1)


def test_glitches_cause_no_escape_and_no_good_reading_is_blamed():
    x, u, y = MANUAL.record(500, 1)
    y, wrong = with_outliers(y, (2, 20), (2 * MANUAL.v, 4 * MANUAL.v), 0.02, np.random.default_rng(0))
    track = filter_for(MANUAL, outliers=(2, 20)).run(y, u, skip=True)
    assert held(track, x, "worst_").all()
    assert held(track, x).mean() > 0.9
    assert not track.skipped
    assert wrong.sum() / 2 < len(track.suspects)
    assert all(wrong[step, 0] for step, _ in track.suspects)


def test_skipping_alone_would_not_do():
    x, u, y = MANUAL.record(500, 1)
    y, _ = with_outliers(y, (2, 20), (MANUAL.v, 2 * MANUAL.v), 0.05, np.random.default_rng(0))
    assert not held(filter_for(MANUAL, risk=None).run(y, u, skip=True), x, "worst_").all()


@pytest.mark.parametrize(
    ("system", "outliers"),
    [(MANUAL, (2, 8)), (MANUAL, (1, 3)), (MANUAL, (5, 40)), (TWO_SENSORS, (1, 1)), (SYSTEMS["tracker, 4"], (2, 6))],
)
@pytest.mark.parametrize("sizes", [(0, 1), (1e3, 1e12)])
def test_the_guarantee_holds_with_every_outlier_that_is_allowed(system, outliers, sizes):
    x, u, y = system.record(60, 2, extreme=True)
    y, wrong = with_outliers(y, outliers, sizes, 0.7, np.random.default_rng(1))
    tracker = filter_for(system, outliers=outliers, risk=None)
    smoothed = tracker.smooth(y, u)
    track = tracker.run(y, u)
    assert held(track, x, "worst_").all()
    assert held(smoothed, x, "worst_").all()
    assert (smoothed.upper - smoothed.lower <= track.upper - track.lower).all()
    if sizes[0]:
        assert [(step, int(sensor[1:])) for step, sensor in track.suspects] == list(map(tuple, np.argwhere(wrong)))


def test_the_limits_are_those_of_the_best_choice_of_outliers():
    _, u, y = MANUAL.record(7, 3)
    y[4] += 1.2
    boxes = []
    for dropped in itertools.combinations(range(7), 2):
        kept = np.where(np.isin(np.arange(7), dropped)[:, None], np.nan, y)
        boxes.append(MANUAL.batch_box(u, kept, 6))
    track = filter_for(MANUAL, outliers=(2, 20), risk=None).run(y, u)
    assert track.lower[6] == pytest.approx(np.nanmin(boxes, axis=0)[0], abs=1e-6)
    assert track.upper[6] == pytest.approx(np.nanmax(boxes, axis=0)[1], abs=1e-6)


@pytest.mark.parametrize("reach", [3, 1e6])
def test_outliers_among_normal_errors_are_named_and_do_no_harm(reach):
    w, v = np.random.default_rng(7).standard_normal((2, 80, 1))
    x, u, y = MANUAL.driven_by(w, v)
    y[[40, 65]] += [[12], [-1e9]]
    noises = {"process_noise": tf.Gaussian(sd=MANUAL.w), "measurement_noise": tf.Gaussian(sd=MANUAL.v)}
    track = filter_for(MANUAL, **noises, outliers=(1, 20), initial=(-reach, reach)).run(y, u)
    assert track.suspects == ((40, "y0"), (65, "y0"))
    assert held(track, x).mean() > 0.85
    assert (track.upper - track.lower)[35:, 0].max() < 10 * MANUAL.v


def test_one_outlier_too_many_is_a_conflict():
    _, u, y = MANUAL.record(30, 4)
    y[[20, 22]] += [[50], [-50]]
    with pytest.raises(tf.InconsistentDataError, match="step 22"):
        filter_for(MANUAL, outliers=(1, 10)).run(y, u)
    assert filter_for(MANUAL, outliers=(1, 2), risk=None).run(y, u).suspects == ((20, "y0"), (22, "y0"))


@pytest.mark.parametrize("speed", [1.0, 0.0])
def test_a_stuck_sensor_is_named_and_the_other_is_kept(speed):
    w, v = np.random.default_rng(5).uniform(-1, 1, (2, 120, 2))
    w[:40] *= 0.1  # at a speed of 0, the stuck sensor then stays plausible for a while
    x, u, y = TWO_SENSORS.driven_by(w[:, :1], v, start=[0, speed])
    alone = y.copy()
    y[30:, 1] = y[30, 1]
    alone[31:, 1] = np.nan
    tracker = filter_for(TWO_SENSORS, outputs=["laser", "encoder"], risk=None)
    smoothed = tracker.smooth(y, u, skip=True)
    track = tracker.run(y, u, skip=True)
    expected = filter_for(TWO_SENSORS, risk=None).run(alone, u)
    assert list(track.suspect_sensors) == list(smoothed.suspect_sensors) == ["encoder"]
    assert "The sensor encoder gave" in track.summary()
    assert (track.upper - track.lower)[-30:] == pytest.approx((expected.upper - expected.lower)[-30:], rel=1e-3)
    assert held(track, x, "worst_")[-60:].all()


def test_a_conflict_names_its_sensor():
    _, u, y = TWO_SENSORS.record(10, 6)
    y[8, 0] += 30
    with pytest.raises(tf.InconsistentDataError, match=r"reading laser = \S+ at step 8") as caught:
        filter_for(TWO_SENSORS, outputs=["laser", "encoder"]).run(y, u)
    assert (caught.value.rows, caught.value.sensors) == ([8], ["laser"])


def test_of_two_sensors_that_only_contradict_each_other_neither_is_believed():
    track = filter_for(TWO_SENSORS).update([-1, 1], skip=True)
    assert track.suspect_sensors == {"y0": 1, "y1": 1}
    assert track.worst_upper[0] == pytest.approx(3)


@pytest.mark.parametrize("missing", [None, np.nan, [None, None]])
def test_none_is_a_missing_reading(missing):
    system = TWO_SENSORS if isinstance(missing, list) else MANUAL
    assert filter_for(system).update(missing).worst_upper == pytest.approx([3, 3])
    assert filter_for(TWO_SENSORS).update([None, 1]).worst_upper == pytest.approx([1.1, 3])
