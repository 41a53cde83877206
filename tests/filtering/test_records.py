"""The forms in which readings, sizes and times come, and how a track shows them."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import tightfit as tf

EXACT = tf.Bounded(bound=0)
HALF = tf.Bounded(bound=0.5)


def walk(**options):
    stated = {"A": 1, "C": 1, "process_noise": tf.Bounded(bound=100), "measurement_noise": HALF, "initial": (-9, 9)}
    return tf.Filter(**stated | options)


def pair(**options):
    return walk(A=np.eye(2), C=np.eye(2), outputs=["a", "b"], **options)


def half_widths(track):
    return (track.worst_upper - track.worst_lower) / 2


def test_a_record_with_time_stamps_leaves_the_filter_at_its_last_reading():
    decay = walk(A=-1, continuous=True, process_noise=EXACT)
    track = decay.run([None, 2.5], times=[0, 0.3])
    assert track.table()["time"].tolist() == [0, 0.3]
    assert decay.limits().upper == pytest.approx([3])
    assert decay.set.support([1]) == pytest.approx(3)
    assert 2 <= decay.sample(50).min() < 2.3
    ahead = decay.forecast(2, dt=0.5)
    assert ahead.upper[:, 0] == pytest.approx(3 * np.exp([-0.5, -1]))
    assert ahead.steps.tolist() == [2, 3]
    assert decay.smooth([None], times=[1.3]).upper[0] == pytest.approx(3 * np.exp([-1]))
    with pytest.raises(tf.InputError, match="Move on with predict"):
        decay.update(2.5)
    assert decay.predict(dt=2).upper == pytest.approx(3 * np.exp([-2]))


def test_dates_stay_dates():
    dates = pd.date_range("2030-01-01", periods=2, freq="s")
    track = walk(continuous=True).run([0, 1], times=dates)
    assert track.table()["time"].tolist() == dates.tolist()


@pytest.mark.parametrize("steps", [2, 5])
def test_sizes_as_steps_by_components(steps, tmp_path):
    sizes = np.random.default_rng(0).uniform(0.1, 1, (steps, 2))
    pair(measurement_noise=tf.Uniform(bound=sizes) + tf.Rounded(step=0.2)).save(tmp_path / "f.json")
    assert half_widths(tf.load(tmp_path / "f.json").run(np.zeros((steps, 2)))) == pytest.approx(sizes + 0.1)
    pushed = pair(process_noise=tf.Bounded(bound=sizes)).forecast(steps)
    assert half_widths(pushed) == pytest.approx(9 + sizes.cumsum(axis=0))


def test_only_a_filter_takes_such_sizes_and_not_beside_a_vector():
    table = tf.Uniform(bound=np.ones((2, 2)))
    with pytest.raises(tf.InputError, match="one value for each row"):
        tf.fit("y ~ 1", {"y": [1, 2, 3, 4]}, noise=table)
    with pytest.raises(tf.InputError, match="steps × components"):
        pair(measurement_noise=table + tf.Uniform(bound=[1, 2]))


def test_sizes_from_columns_go_on_after_saving(tmp_path):
    tracker = walk(process_noise=tf.Uniform(bound="push"), measurement_noise=tf.Uniform(bound="size"))
    record = pd.DataFrame({"y0": [0, None, 0], "size": [0.1, None, 0.2], "push": [1, 2, 3]})
    assert half_widths(tracker.run(record))[:, 0] == pytest.approx([0.1, 1.1, 0.2])
    tracker.save(tmp_path / "f.json")
    tracker = tf.load(tmp_path / "f.json")
    assert half_widths(tracker.limits()) == pytest.approx([3.2])
    assert half_widths(tracker.update({"y0": 0, "size": 0.4})) == pytest.approx([0.4])
    assert half_widths(tracker.forecast(2, noise=tf.Uniform(bound=1)))[:, 0] == pytest.approx([1.4, 2.4])
    with pytest.raises(tf.InputError, match="column 'push'"):
        tracker.predict()
    with pytest.raises(tf.InputError, match="column 'size'"):
        tracker.update(0)
    with pytest.raises(tf.InputError, match="blank at step 4"):
        tracker.run(record.fillna({"y0": 0}))


def test_readings_by_name_or_masked_and_inputs_that_are_held():
    assert pair().update({"b": 1, "a": None}).upper == pytest.approx([9, 1.5])
    assert pair().update(np.ma.masked_equal([999, 1], 999)).upper == pytest.approx([9, 1.5])
    with pytest.raises(tf.InputError, match="lacks a"):
        pair().update({"b": 1})
    with pytest.raises(tf.InputError, match="same length"):
        pair().run({"a": [1, 2], "b": [1]})
    assert walk(B=1, process_noise=EXACT).forecast(3, u=2).upper[:, 0] == pytest.approx([11, 13, 15])


def test_a_compass_in_degrees_wraps():
    heading = 5 + 0.3 * np.arange(12)
    east = np.r_[0, np.cos(heading).cumsum()[:-1]]
    model = {"transition": ["east + cos(h)", "h + 0.3"], "names": ["east", "h"], "initial": ([0, -7], [0, 7])}
    noises = {"process_noise": tf.Bounded(bound=1e-3), "measurement_noise": tf.Bounded(bound=1)}
    for text in ("degrees(h)", "h * 180 / pi"):
        track = tf.Filter(**model, **noises, measurement=[text]).run(np.degrees(heading) % 360)
        assert np.abs(np.sin((track.value[:, 1] - heading) / 2)).max() < 0.01
        assert (np.abs(track.value[:, 0] - east) <= half_widths(track)[:, 0]).all()


def test_a_conflict_of_a_whole_turn_says_how_to_wrap():
    with pytest.raises(tf.InconsistentDataError, match="% 360"):
        walk(process_noise=HALF, initial=(350, 360)).run([359.5, 0.1])


def test_notes_say_what_the_limits_lack():
    assert "no guarantee" in walk(process_noise=HALF).run([0, 5], skip=True).notes[-1]
    assert "only guaranteed limits" in walk(A_bound=0.1).run([0]).notes[-1]


def test_a_later_run_is_shown_at_its_own_steps_with_bands_that_can_be_seen():
    tracker = walk()
    tracker.run([0, 0])
    track = tracker.run([50, 1000, 150, 200, 250], skip=True)
    assert track.table().loc[track.suspects[0].step, "upper"].item() == pytest.approx(150.5)
    above, below = track.plot().figure.axes
    marks = next(line for line in above.lines if line.get_label() == "suspect reading")
    assert marks.get_xdata().tolist() == [3]
    assert below.get_ylim() == pytest.approx((-2, 2))
    assert len(walk().run([0, 1]).plot().figure.axes) == 1
    pyplot.close("all")


def test_the_initial_box_is_shown_state_by_state():
    by_name = pair(initial={"x0": (0, 5), "x1": (1, 6)})
    assert repr(by_name) == repr(pair(initial=[(0, 1), (5, 6)]))
    assert repr(by_name) == "Filter(2 states, at step 0; initially x0 from 0 to 5 and x1 from 1 to 6)"
    assert "The initial box has x0 from 0 to 5 and x1 from 1 to 6." in by_name.run([[2, 2]]).summary()


@pytest.mark.parametrize("call", ["run", "smooth"])
def test_a_record_may_have_its_own_noise(call):
    track = getattr(walk(), call)([1, 2, 3], noise=tf.Bounded(bound=2))
    assert half_widths(track).ravel() == pytest.approx([2, 2, 2])
    assert track.provenance.details["Process and measurement noise"].endswith("Bounded(bound=2.0)")
    with pytest.raises(tf.InputError, match="belong in the filter's measurement_noise"):
        getattr(walk(), call)([1, 2, 3], noise=tf.Bounded(bound=[1, 2, 3]))
