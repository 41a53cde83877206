"""Every guaranteed result says how it depends on the bound."""

import re

import numpy as np
import pytest

import tightfit as tf

# The errors of a constant span ±0.8, so a bound of 1 could be 20 % smaller, and the box is 0.4 wide, or 0.42 with 1.01.
Y = 5 + np.array([-0.8, 0.1, 0.8, -0.3, 0.4])
DATA = {"y": Y, "x": np.ones(5)}
ONE = tf.Bounded(bound=1)


def figures(fit):
    text = " ".join(fit.summary().split())
    found = re.search(r"could be (?:at \w+ )?([\d.]+) % narrower .*? up to ([\d.]+) times as wide", text)
    return float(found[1]), float(found[2])


@pytest.mark.parametrize(
    "make",
    [
        lambda: tf.fit("y ~ 1", DATA, noise=ONE),
        lambda: tf.fit("y ~ 1", DATA, noise=tf.Uniform(bound=1)),
        lambda: tf.fit("y ~ 1", DATA, noise=tf.Learned(bound=1)),
        lambda: tf.fit("y ~ 1", DATA, noise=tf.Bounded(bound=0.7) + tf.Rounded(step=0.6)),
        lambda: tf.fit("y ~ 1", {"y": [*Y, 40]}, noise=ONE, outliers=1),
        lambda: tf.curve_fit("a * x", DATA, "y", noise=ONE, bounds={"a": (0, 9)}),
        lambda: tf.fit("y ~ 1", {"y": np.r_[np.full(30_001, 5.0), Y]}, noise=ONE),
    ],
)
def test_the_room_and_the_growth(make):
    assert figures(make()) == pytest.approx((20, 1.05), abs=0.011)


def test_a_ball():
    scatter = np.linalg.norm(Y - Y.mean())
    growth = ((1.01**2 * 4 - scatter**2) / (4 - scatter**2)) ** 0.5
    found = figures(tf.fit("y ~ 1", DATA, noise=tf.UniformBall(radius=2)))
    assert found == pytest.approx((100 * (1 - scatter / 2), growth), rel=0.015)


def test_a_box_of_no_width_says_so():
    text = " ".join(tf.fit("y ~ 1", DATA, noise=tf.Bounded(bound=0.8)).summary().split())
    assert "With any narrower limits on the errors the rows would conflict" in text
    assert re.search(r"up to 0.01[67] wide, where now it has next to no width", text)


def test_there_is_no_note_without_a_guarantee():
    assert "narrower" not in tf.fit("y ~ 1", DATA, noise=tf.Gaussian()).summary()
