"""Numbers at the ends of double precision give the scaled answer or a refusal that names the cause."""

import numpy as np
import pytest

import tightfit as tf

T = np.linspace(0, 4, 40)
X = np.c_[np.ones(40), T]
Y = 1 + 2 * T + np.random.default_rng(0).uniform(-0.1, 0.1, 40)
NOISES = {
    "uniform": lambda unit: tf.Uniform(bound=0.1 * unit),
    "ball": lambda unit: tf.UniformBall(radius=0.45 * unit),
    "gaussian": lambda unit: tf.Gaussian(),
    "learned": lambda unit: tf.Learned(),
}


def limits(kind, y_unit, t_unit):
    found = tf.estimate(X * [1, t_unit], Y * y_unit, noise=NOISES[kind](y_unit), scale="auto")
    return np.array([found.lower, found.upper]) / [y_unit, y_unit / t_unit]


@pytest.mark.parametrize("kind", NOISES)
def test_extreme_units_within_the_range_only_scale_the_answer(kind):
    plain = limits(kind, 1.0, 1.0)
    for units in [(1e-125, 1.0), (1e125, 1.0), (1.0, 1e-125), (1e-125, 1e-125)]:
        assert limits(kind, *units) == pytest.approx(plain, abs=0.002)


@pytest.mark.parametrize("kind", NOISES)
@pytest.mark.parametrize("units", [(1e-160, 1.0), (1e-305, 1.0), (1.0, 1e-200), (1e-100, 1e100), (1e100, 1e-100)])
def test_units_beyond_the_range_are_refused(kind, units):
    with pytest.raises(tf.InputError, match=r"Change (its|their) unit"):
        limits(kind, *units)


def test_tiny_readings_errors_and_bounded_terms_are_fine_beside_ordinary_numbers():
    assert tf.Problem([1], [1e-300], noise=tf.Bounded(bound=1)).worst_case().upper == pytest.approx([1])
    assert tf.Problem([1, 2], [3, 6], noise=tf.Bounded(bound=1e-305)).worst_case().upper == pytest.approx([3])
    bounded = tf.Problem([[1, 1e-200]], [5], noise=tf.Bounded(bound=1), bounds=(0, 9)).worst_case()
    assert bounded.upper == pytest.approx([6, 9])


@pytest.mark.parametrize("noise", [tf.Learned(), tf.Gaussian(), tf.Uniform(bound=0.1)], ids=repr)
@pytest.mark.parametrize(("origin", "degree"), [(1_600_000_000, 2), (2000, 7)])
def test_powers_far_from_their_origin_get_the_advice_to_subtract_it(noise, origin, degree):
    formula = f"y ~ poly(t, {degree}, raw=True)"
    with pytest.raises(tf.UnboundedError, match=f"Subtract an origin, such as {origin},") as raised:
        tf.fit(formula, {"t": origin + 10 * T, "y": Y + T**2}, noise=noise).table()
    assert "Add readings" not in str(raised.value)


def test_a_power_lost_to_rounding_does_not_turn_a_parabola_into_a_line():
    powers = np.vander(1.6e9 + T, 3)
    with pytest.raises(tf.UnboundedError, match="Subtract an origin"):
        tf.Problem(powers, Y, noise=tf.Bounded(bound=0.1)).worst_case(target=powers[:1])


def test_exact_dependence_keeps_its_advice_and_its_determined_targets():
    with pytest.raises(tf.UnboundedError, match="Add readings"):
        tf.fit("y ~ t + I(t**2)", {"t": 1.6e9 + (T > 2), "y": Y}, noise=tf.Gaussian()).table()
    celsius_and_kelvin = np.c_[np.ones(40), 100 + T, 373.15 + T]
    found = tf.Problem(celsius_and_kelvin, Y, noise=tf.Bounded(bound=0.1)).worst_case(target=[0, 1, 1])
    assert found.lower < 2 < found.upper
