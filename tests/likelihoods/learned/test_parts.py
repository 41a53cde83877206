"""The parts of the default noise, against dense matrices, quadrature and rejection sampling."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, linalg, stats

from tightfit.likelihoods.learned.components import Cause
from tightfit.likelihoods.learned.grid import grid_steps
from tightfit.likelihoods.learned.propagation import SoftIntervals, log_mass, propagated
from tightfit.likelihoods.learned.strata import Strata, WorkingReadings


def test_strata_give_generalised_least_squares_and_its_restricted_likelihood():
    rng = np.random.default_rng(0)
    basis, y = np.linalg.qr(rng.standard_normal((12, 2)))[0], rng.standard_normal(12)
    variances = rng.uniform(0.2, 5, (2, 3))
    strata = Strata.of_runs(WorkingReadings.of(basis, y).sums, np.array([0, 2, 7, 12]), 0.3)
    found = strata.fitted(variances, np.zeros(2), Cause.SIZES)
    evidences = []
    for k, own in enumerate(variances):
        covariance = np.diag(np.repeat(own, [2, 5, 5])) + 0.3
        information = basis.T @ linalg.solve(covariance, basis)
        mean = linalg.solve(information, basis.T @ linalg.solve(covariance, y))
        squares = (y - basis @ mean) @ linalg.solve(covariance, y - basis @ mean)
        evidences.append(-np.log(linalg.det(covariance) * linalg.det(information) * squares**10) / 2)
        assert found.means[k] == pytest.approx(mean)
        assert found.covariances[k] == pytest.approx(linalg.inv(information) * squares / 10)
    assert np.diff(found.log_weights) == pytest.approx(np.diff(evidences), abs=1e-6)


@pytest.mark.parametrize("width", [1e-4, 0.3, 20.0])
def test_the_mass_of_an_interval_keeps_its_digits_in_both_tails(width):
    lower = np.array([0.0, 3.0, 29.9, 30.1, 38.0, 500.0])
    scaled = [
        integrate.quad(lambda t, at=at: np.exp(-at * t - t * t / 2), 0, min(width, 40 / (1 + at)))[0] for at in lower
    ]
    exact = stats.norm.logpdf(lower) + np.log(scaled)
    assert log_mass(lower, lower + width) == pytest.approx(exact, abs=1e-7)
    assert log_mass(-lower - width, -lower) == pytest.approx(exact, abs=1e-7)


@pytest.mark.parametrize("noise", [0.01, 0.1, 0.5])
@pytest.mark.parametrize("repeats", [(20, 0), (17, 3)])
def test_the_soft_interval_of_a_set_point_has_its_area_mean_and_variance(noise, repeats):
    readings, repeats = np.array([0.0, 1.0])[np.nonzero(repeats)], np.trim_zeros(np.array(repeats))
    values = np.linspace(-3, 3, 60_001)
    masses = stats.norm.cdf(0.5 - np.abs(readings - values[:, None]), scale=noise)
    masses -= stats.norm.cdf(-0.5 - np.abs(readings - values[:, None]), scale=noise)
    exact = (masses**repeats).prod(axis=1)
    groups = np.zeros(len(readings), int)
    found = SoftIntervals.of_set_points(readings, np.ones(len(readings)), repeats, groups, np.array([noise]))
    ours = np.exp(found[0].log_likelihood(values))
    for power in range(3):
        moment = (values - 0.7) ** power
        assert ours @ moment == pytest.approx(exact @ moment, rel=0.02)


@pytest.mark.parametrize("slope", [0.0, 7.3], ids=["steady", "ramp"])
def test_propagation_against_rejection_sampling(slope):
    x = np.linspace(-1, 1, 40)
    rows, readings = np.c_[x**0, x], np.round(0.2 + slope * x) - slope * x
    intervals = SoftIntervals.of_readings(readings, np.ones(40), np.array([0.003]))
    found = propagated(rows, intervals, np.zeros(1), Cause.WHITE)
    points = np.random.default_rng(0).uniform(-0.6, 0.6, (400_000, 2))
    inside = points[(np.abs(points @ rows.T - readings) < 0.5).all(axis=1)]
    assert np.sqrt(found.covariances[0].diagonal()) == pytest.approx(inside.std(axis=0), rel=0.15)
    assert (np.abs(found.means[0] - inside.mean(axis=0)) < 0.2 * inside.std(axis=0)).all()


@given(
    st.sampled_from([1e-6, 0.001, 0.02, 0.0625, 0.5, 1.0, 5.0, 5 / 1023, 0.1 * 9 / 5]),
    st.sampled_from([0.0, 273.15, -40.0]),
    st.sampled_from([np.float64, np.float32, "printed"]),
    st.integers(0, 99),
)
def test_a_grid_is_found_in_any_unit(step, offset, kind, seed):
    offset *= step >= 0.001 or kind is not np.float32  # single precision would not hold the step beside it
    rng = np.random.default_rng(seed)
    true = step * (np.linspace(0, 90, 60) + rng.uniform(0, 1) + 0.2 * rng.standard_normal(60))
    readings = step * np.round(true / step) + offset
    readings = (
        readings.round(2 - int(np.log10(step) // 1)) if kind == "printed" else readings.astype(kind).astype(float)
    )
    assert grid_steps(readings, readings - offset - true) == pytest.approx(step, rel=0.01)


@given(st.integers(3, 300), st.integers(0, 999))
def test_no_grid_is_seen_in_continuous_readings(count, seed):
    errors = 0.01 * np.random.default_rng(seed).standard_normal(count)
    assert grid_steps(np.linspace(0, 10, count) + errors, errors) is None


def test_significant_digits_give_a_step_for_each_reading():
    true = np.geomspace(0.02, 70, 40)
    readings = np.array([float(f"{value:.3e}") for value in true])
    assert grid_steps(readings, readings - true) == pytest.approx(10.0 ** (np.floor(np.log10(true)) - 3))
