"""Records that another fit explains about as well as the likeliest. The limits must hold both."""

import numpy as np
import pytest
from references.coverage import covers_sequentially
from references.plants import LAG, PLANTS, holds, regulated, wandering

import tightfit as tf
from tightfit.identification.diagnosis import verdict

QUICK = PLANTS["fourth, fast"]
#: The plant, its record for a seed, and the step that allows for the other fit.
CASES = {
    "a wandering load": (LAG, lambda seed: wandering(seed, 400), "_beside"),
    "the same in a closed loop": (LAG, lambda seed: regulated(seed, 200, 0.16), "_beside"),
    "slow poles in a short record": (
        QUICK,
        lambda seed: QUICK.record(100, np.random.default_rng(seed), sensor=0.1),
        "_for_any_start",
    ),
}


def covers(plant, record):
    def misses(seed):
        try:
            return not holds(tf.arx(**record(seed), **plant.orders, offset=False).table(), plant.params)
        except tf.InputError:  # a loop that lacks excitation gets no limits, so it counts neither way
            return []

    return covers_sequentially(misses, poor_risk=0.2)


@pytest.mark.parametrize("case", CASES)
def test_the_limits_cover_and_would_not_with_the_first_fit_alone(case, monkeypatch):
    plant, record, step = CASES[case]
    assert covers(plant, record)
    monkeypatch.setattr(verdict, step, lambda first, *_: first)
    assert not covers(plant, record)


def test_a_record_with_no_load_pays_next_to_nothing_for_that(monkeypatch):
    def widths():
        boxes = [tf.arx(**wandering(seed, 400, load=0), **LAG.orders).estimate for seed in range(3)]
        return np.array([box.upper - box.lower for box in boxes])

    allowing = widths()
    monkeypatch.setattr(verdict, "_beside", lambda first, *_: first)
    assert (allowing < 1.05 * widths()).all()
