"""Offsets, loops with no excitation, and outputs that share their slow poles."""

import numpy as np
import pytest
from references.plants import PLANTS, holds, regulated
from scipy import signal

import tightfit as tf

PLANT = ([0, 0.2], [1, -0.9])


def experiment(rng, ambient, steps=150):
    u = np.repeat(rng.uniform(0, 1, steps // 10), 10)
    return {"u": u, "y": ambient + signal.lfilter(*PLANT, u) + rng.uniform(-0.05, 0.05, steps)}


def test_each_experiment_has_its_own_offset():
    rng = np.random.default_rng(0)
    runs = [experiment(rng, ambient) for ambient in (20, 23)]
    record = {name: [run[name] for run in runs] for name in ("u", "y")}
    for fit in (tf.arx(**record, na=1, nb=1), tf.oe(**record, na=1, nb=1, offset=True, noise=tf.Bounded(bound=0.05))):
        assert list(fit.params.index) == ["a1", "b1", "shift1", "offset"]
        assert holds(fit.table(), [-0.9, 0.2, 0.3, 2.0])
        assert fit.dc_gain().eval("1.8 < lower < 2 < upper < 2.2").all()
        assert fit.check(record).passed


def test_an_offset_is_added_only_where_the_record_needs_one():
    warm, level = (experiment(np.random.default_rng(1), ambient) for ambient in (20, 0))
    assert holds(tf.arx(**warm, na=1, nb=1).table(), [-0.9, 0.2, 2.0])
    assert "offset" not in tf.arx(**warm, na=1, nb=1, offset=False).params
    assert "offset" not in tf.arx(**level, na=1, nb=1).params


@pytest.mark.parametrize("fitted", [tf.arx, tf.oe])
def test_a_loop_with_a_wandering_load_and_no_excitation_is_refused(fitted):
    with pytest.raises(tf.InputError, match="lacks excitation"):
        fitted(**regulated(0, 1000), na=1, nb=1)


def test_an_open_loop_that_seems_closed_by_chance_is_not_refused():
    plant, rng = PLANTS["third, fast"], np.random.default_rng([200, 1, 3, 41])
    record = plant.record(200, rng, uniform=rng.random() < 0.5, sensor=0.1)
    assert holds(tf.arx(**record, **plant.orders).table().iloc[:6], plant.params)


def test_a_test_signal_identifies_that_loop_and_a_record_without_one_cannot_confirm_it():
    fit = tf.arx(**regulated(0, 2000, 0.08), na=1, nb=1, offset=False)
    assert holds(fit.table(), [-0.9, 0.2])
    assert abs(fit.params["a1"] + 0.9) < 0.035  # a search that stalls on a mirrored root ends at −0.85
    assert "higher orders" not in str(fit)
    check = fit.check(regulated(1, 300))
    assert check.fit_percent < 5
    assert not check.passed
    assert "agree" not in str(check).splitlines()[0]
