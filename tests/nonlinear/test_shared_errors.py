"""A curve's value beside a shared error that is far larger than the readings' own."""

import numpy as np
import pytest

import tightfit as tf

X = np.linspace(0, 3, 20)
Y = 1 + 2 * np.exp(-X) + np.random.default_rng(0).normal(0, 0.001, 20)


@pytest.mark.parametrize("own", [tf.Gaussian(), tf.Uniform(bound=0.003)])
@pytest.mark.parametrize("shared", [tf.Gaussian(sd=1), tf.Uniform(bound=1)])
def test_the_value_is_within_the_limits_in_which_the_shared_error_cancels(own, shared):
    fit = tf.curve_fit("a + b*exp(-c*x)", X, Y, start={"a": 1, "b": 2, "c": 1}, noise=own + tf.Shared(shared))
    alone = tf.curve_fit("a + b*exp(-c*x)", X, Y, start={"a": 1, "b": 2, "c": 1}, noise=own)
    assert fit.params["a"] == pytest.approx(alone.params["a"], abs=1e-4)
    row = fit.new_reading({"x": [1.0]}, shared=True).iloc[0]
    assert row["lower"] < row["value"] < row["upper"]
