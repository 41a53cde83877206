"""Coverage and width of the default noise model, by how the errors really arise.

python -m benchmarks.studies.learned [records] [table ...]
"""

import sys
import zlib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import signal, stats

import tightfit as tf

#: Widths vary little, so they are measured on fewer records than coverage is.
WIDTH_RECORDS = 60


def gaussian(rng, m):
    return rng.standard_normal(m)


def uniform(rng, m):
    return rng.uniform(-1, 1, m)


def exponential(rng, m):
    return rng.exponential(size=m) - 1


def drift(rng, m, pole):
    """A stationary first-order autoregression of unit size."""
    start = [pole * rng.standard_normal()]
    return signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.standard_normal(m), zi=start)[0]


def by_set_point(rng, points, cycles):
    return np.tile(rng.standard_normal(points), cycles)


def scattered(m, n):
    """A constant, and Gaussian regressors."""
    return np.c_[np.ones(m), np.random.default_rng([m, n]).standard_normal((m, n - 1))]


def correlated(m, n):
    """No constant, and regressors that have a mean and are correlated by 0.9."""
    rng = np.random.default_rng([m, n])
    return 2 + 3 * rng.standard_normal((m, 1)) + rng.standard_normal((m, n))


def ramp(m, n):
    """A polynomial on evenly spaced points."""
    return np.vander(np.linspace(0, 1, m), n, increasing=True)


def cycled(points, cycles):
    """A line through set-points that are visited in turn."""
    return np.tile(ramp(points, 2), (cycles, 1))


@dataclass(frozen=True)
class Case:
    """Readings are X @ truth + errors, rounded to a `step` if there is one. `slope` is about each true slope."""

    name: str
    X: np.ndarray
    errors: Callable
    step: float = 0.0
    slope: float = 37.0

    def record(self, seed):
        """The readings, and the truth. That is random, so that it falls anywhere between the steps of a grid."""
        rng = np.random.default_rng([seed, zlib.crc32(self.name.encode()), *self.X.shape])
        truth = self.slope * rng.uniform(1, 1.3, self.X.shape[1])
        truth[0] += rng.uniform(0, 5)
        y = self.X @ truth + self.errors(rng, len(self.X))
        return self.step * np.round(y / self.step) if self.step else y, truth

    def box(self, seed, noise=None):
        """Readings that are all equal are refused, and are then fitted with their step, as the refusal advises."""
        y = self.record(seed)[0]
        noise = noise or (tf.Learned() if np.ptp(y) else tf.Rounded(step=self.step) + tf.Gaussian())
        return tf.estimate(self.X, y, noise=noise, scale="auto", rng=seed)

    def misses(self, seed, noise=None):
        box, truth = self.box(seed, noise), self.record(seed)[1]
        return bool(((truth < box.lower) | (box.upper < truth)).any())

    @cached_property
    def _inverse(self):
        return np.linalg.pinv(self.X)

    @cached_property
    def _coverage_factor(self):
        return tf.estimate(
            self.X, self.record(0)[0] + np.cos(np.arange(len(self.X))), noise=tf.Gaussian(), scale="auto"
        ).radius

    def squares(self, seed):
        """The centre and the half-widths of the joint 95 % box of least squares."""
        (m, n), y = self.X.shape, self.record(seed)[0]
        inverse = self._inverse
        sd = np.linalg.norm(y - self.X @ (inverse @ y)) / np.sqrt(m - n)
        return inverse @ y, self._coverage_factor * sd * np.linalg.norm(inverse, axis=1)

    def squares_miss(self, seed):
        center, half = self.squares(seed)
        return bool((np.abs(center - self.record(seed)[1]) > half).any())

    def widths(self, seed, noise=None):
        """Over those of least squares; on a grid, in steps."""
        box = self.box(seed, noise)
        return (box.upper - box.lower) / (self.step or 2 * self.squares(seed)[1])


DISTRIBUTIONS = {
    "Gaussian": gaussian,
    "uniform": uniform,
    "uniform + 4 % Gaussian": lambda rng, m: uniform(rng, m) + 0.04 * gaussian(rng, m),
    "triangular": lambda rng, m: rng.triangular(-1, 0, 1, m),
    "Gaussian cut at 2 sd": lambda rng, m: stats.norm.ppf(rng.uniform(*stats.norm.cdf([-2, 2]), m)),
    "Laplace": lambda rng, m: rng.laplace(size=m),
    "Student t₃": lambda rng, m: rng.standard_t(3, m),
    "arcsine": lambda rng, m: np.sin(rng.uniform(0, 2 * np.pi, m)),
    "exponential": exponential,
    "right triangle": lambda rng, m: rng.triangular(0, 0, 1, m) - 1 / 3,
    "gamma(30)": lambda rng, m: rng.gamma(30, size=m) - 30,
    "beta(1, 1.3)": lambda rng, m: rng.beta(1, 1.3, m) - 1 / 2.3,
    "beta(1, 1.1)": lambda rng, m: rng.beta(1, 1.1, m) - 1 / 2.1,
    "beta(1, 1.03)": lambda rng, m: rng.beta(1, 1.03, m) - 1 / 2.03,
    "two values, 45 % and 55 %": lambda rng, m: (rng.random(m) < 0.45) - 0.45,
    "uniform, with 1 % spikes": lambda rng, m: uniform(rng, m) + 5 * ((rng.random(m) < 0.01) - 0.01),
}
DESIGNS = {
    "line, 10": ramp(10, 2),
    "mean, 30": ramp(30, 1),
    "3 × 30": scattered(30, 3),
    "3 × 300": scattered(300, 3),
    "quadratic, 300": ramp(300, 3),
    "no intercept, 3 × 300": correlated(300, 3),
    "10 × 3,000": scattered(3000, 10),
    "line, 30,000": ramp(30_000, 2),
}
SHAPES = [Case(name, X, errors) for name, errors in DISTRIBUTIONS.items() for X in DESIGNS.values()]


def set_points(points, cycles, size):
    name = f"{points} set-points × {cycles}, their errors {size} times the noise"
    return Case(
        name, cycled(points, cycles), lambda rng, m: gaussian(rng, m) + size * by_set_point(rng, points, cycles)
    )


def growing(name, errors, growth, m=300):
    return Case(
        f"{name}, {m} rows, growing {1 + growth:g}-fold",
        ramp(m, 2),
        lambda rng, m: errors(rng, m) * np.linspace(1, 1 + growth, m),
    )


def drifting(name, errors, size, pole=0.995, m=1000):
    name = f"{name} plus {size} of a drift (AR {pole}), {m:,} rows"
    return Case(name, ramp(m, 2), lambda rng, m: errors(rng, m) + size * drift(rng, m, pole))


def rounded(name, X, noise, others=lambda rng, m: 0, slope=37.0):
    return Case(
        f"{name}, noise of {noise} step", X, lambda rng, m: noise * gaussian(rng, m) + others(rng, m), 1.0, slope
    )


LOADS = np.geomspace(1, 1000, 15)
STRUCTURES = [
    *(set_points(8, 10, size) for size in (0, 0.3, 0.5, 1, 2, 10)),
    *(set_points(5, 20, size) for size in (0, 0.3, 1)),
    *(set_points(20, 5, size) for size in (0, 0.5)),
    Case("1 % of reading, 15 loads", np.c_[LOADS**0, LOADS], lambda rng, m: 0.01 * LOADS * gaussian(rng, m)),
    Case("1 % + 0.01, uniform", np.c_[LOADS**0, LOADS], lambda rng, m: 0.01 * (LOADS + 1) * uniform(rng, m)),
    *(growing("Gaussian", gaussian, growth, m) for growth, m in ((1, 30), (9, 30), (9, 300))),
    *(growing("uniform", uniform, growth) for growth in (0.2, 2)),
    *(growing("exponential", exponential, growth) for growth in (0.2, 0.5, 2)),
    *(
        Case(f"AR {pole}, 200 rows", ramp(200, 2), lambda rng, m, pole=pole: drift(rng, m, pole))
        for pole in (0.2, 0.5, 0.9)
    ),
]
DRIFTS = [
    *(drifting("Gaussian", gaussian, size) for size in (0.1, 0.2, 0.3, 1)),
    drifting("Gaussian", gaussian, 0.5, 0.9, 100),
    drifting("Gaussian", gaussian, 0.05, 0.999, 30_000),
    drifting("uniform", uniform, 0.1),
    Case(
        "a warm-up ten times the noise",
        ramp(300, 2),
        lambda rng, m: gaussian(rng, m) + 10 * np.sin(rng.uniform(0, 7) + np.linspace(0, rng.uniform(6, 15), m)),
    ),
    rounded("a slow ramp with 0.15 step of drift", ramp(300, 2), 0.05, lambda rng, m: 0.15 * drift(rng, m, 0.98), 3),
    rounded("a fast ramp with 0.1 step of drift", ramp(300, 2), 0.05, lambda rng, m: 0.1 * drift(rng, m, 0.98), 3700),
    rounded("5 set-points × 20 with 0.2 step of drift", cycled(5, 20), 0.1, lambda rng, m: 0.2 * drift(rng, m, 0.95)),
]
GRIDS = [
    *(rounded("a constant, 50 rows", ramp(50, 1), noise) for noise in (0, 0.05, 0.2, 0.45, 0.7)),
    rounded("a constant, 30,000 rows", ramp(30_000, 1), 0.2),
    *(rounded("5 set-points × 20", cycled(5, 20), noise) for noise in (0, 0.1, 0.3, 0.6)),
    rounded("3 set-points × 30", cycled(3, 30), 0.05),
    *(
        rounded(
            f"5 set-points × 20 with errors of {size} step",
            cycled(5, 20),
            0.1,
            lambda rng, m, size=size: size * by_set_point(rng, 5, 20),
        )
        for size in (0.1, 0.3, 1)
    ),
    rounded("a steady reading, fitted with a slope", ramp(100, 2), 0, slope=0),
    *(rounded("a ramp of 2 steps, 300 rows", ramp(300, 2), noise, slope=2) for noise in (0, 0.1, 0.3)),
    *(rounded("a quadratic table, 300 rows", ramp(300, 3), noise, slope=3700) for noise in (0, 0.1)),
    rounded("a line, 10 rows", ramp(10, 2), 0),
]
TABLES = {"shapes": SHAPES, "structures": STRUCTURES, "drifts": DRIFTS, "grids": GRIDS}


def measured(job):
    """Our coverage, that of least squares, and the median widths of the first parameter and of the others."""
    table, index, records = job
    case = TABLES[table][index]
    ours = 1 - np.mean([case.misses(seed) for seed in range(records)])
    theirs = np.nan if table == "shapes" else 1 - np.mean([case.squares_miss(seed) for seed in range(records)])
    widths = np.median([case.widths(seed) for seed in range(WIDTH_RECORDS)], axis=0)
    return ours, theirs, widths[0], widths[1:].mean() if len(widths) > 1 else widths[0]


def table_row(name, values):
    return f"| {name} | {' | '.join(f'{value:.2f}' for value in values)} |"


def show(table, results):
    if table == "shapes":
        cells = np.reshape(list(results), (len(DISTRIBUTIONS), len(DESIGNS), -1))
        print(f"| Errors | {' | '.join(DESIGNS)} | Coverage |\n|---|{'--:|' * (len(DESIGNS) + 1)}")
        for name, row in zip(DISTRIBUTIONS, cells, strict=True):
            print(table_row(name, [*row[:, 3], row[:, 0].mean()]))
        print(table_row("Coverage", [*cells[..., 0].mean(axis=0), cells[..., 0].mean()]))
        print(f"\nThe least coverage of any cell is {cells[..., 0].min():.2f}.")
        return
    print("| Errors | Coverage | Least squares | Width of the intercept | Of the slopes |\n|---|--:|--:|--:|--:|")
    for case, result in zip(TABLES[table], results, strict=True):
        print(table_row(case.name, result), flush=True)


if __name__ == "__main__":
    records = int(sys.argv[1]) if sys.argv[1:] else 400
    with ProcessPoolExecutor() as pool:
        for table in sys.argv[2:] or TABLES:
            print(f"\n### {table}\n")
            show(table, pool.map(measured, [(table, index, records) for index in range(len(TABLES[table]))]))
