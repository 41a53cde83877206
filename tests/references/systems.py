"""Linear systems with uniform noise, their records, and the exact batch limits of a state."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, signal, sparse, special


@dataclass
class System:
    A: object
    G: object
    C: object
    w: float
    v: float

    def __post_init__(self):
        self.A, self.G, self.C = (np.array(matrix, float) for matrix in (self.A, self.G, self.C))

    def record(self, steps, seed=0, *, extreme=False):
        """States, inputs and readings. The input takes back a little of the state, to keep that finite."""
        rng, n = np.random.default_rng(seed), len(self.A)

        def noise(*shape):
            return rng.choice([-1.0, 1.0], shape) if extreme else rng.uniform(-1, 1, shape)

        x, pushes = np.empty((steps + 1, n)), self.w * noise(steps, self.G.shape[1]) @ self.G.T
        x[0], gain = 3 * noise(n), self.A * min(0, 1 / np.abs(np.linalg.eigvals(self.A)).max() - 1.001)
        for k in range(steps):
            x[k + 1] = self.A @ x[k] + gain @ x[k] + pushes[k]
        return x[:-1], x[:-1] @ gain.T, x[:-1] @ self.C.T + self.v * noise(steps, len(self.C))

    def driven_by(self, w, v, start=(0.0, 1.0)):
        """States, inputs of zero, and readings, for given disturbances and errors in units of their bounds."""
        x = [np.array(start, float)]
        for push in self.w * w[:-1]:
            x.append(self.A @ x[-1] + self.G @ push)
        return np.array(x), np.zeros((len(x), len(self.A))), np.array(x) @ self.C.T + self.v * v

    def batch_box(self, u, y, step, target=None):
        """By HiGHS, with every state and disturbance of the record as a variable. NaN if there is none."""
        (n, g), count = self.G.shape, len(y)
        moves = sparse.kron(sparse.eye(count - 1, count, k=1), np.eye(n)) - sparse.kron(
            sparse.eye(count - 1, count), self.A
        )
        moves = sparse.hstack([moves, -sparse.kron(sparse.eye(count - 1), self.G)])
        seen = sparse.hstack([sparse.kron(sparse.eye(count), self.C), sparse.csr_matrix((y.size, (count - 1) * g))])
        read = ~np.isnan(y.ravel())
        rows = [
            (moves, u[: count - 1].ravel(), u[: count - 1].ravel()),
            (seen.tocsr()[read], y.ravel()[read] - self.v, y.ravel()[read] + self.v),
        ]
        ends = np.r_[np.full(n, 3.0), np.full((count - 1) * n, np.inf), np.full((count - 1) * g, self.w)]
        goals = np.eye(n, len(ends), step * n)
        goals = goals if target is None else target @ goals
        least = [
            [optimize.milp(sign * goal, constraints=rows, bounds=(-ends, ends)).fun for goal in goals]
            for sign in (1, -1)
        ]
        return np.array(least, float) * [[1], [-1]]


def rotation(angle):
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def chain_of_tanks(count):
    """Slow tanks that each drain into the next, of which two in three have a gauge."""
    A = np.diag(np.where(np.arange(count) % 6 == 1, 0.8, 0.995)) + 0.005 * np.eye(count, k=-1)
    return System(A, np.eye(count), np.eye(count)[np.arange(count) % 3 > 0], 0.002, 0.25)


def dense_system(count, sensors):
    """Every state drives every other, and every sensor sees them all. It is on the edge of stability."""
    rng = np.random.default_rng(count)
    A = rng.standard_normal((count, count))
    return System(
        A / np.abs(np.linalg.eigvals(A)).max(), np.eye(count), rng.standard_normal((sensors, count)), 0.1, 0.1
    )


def correlated_uniform(rng, shape, correlation):
    """Uniform on ±1, and correlated from row to row."""
    normal = signal.lfilter([(1 - correlation**2) ** 0.5], [1, -correlation], rng.standard_normal(shape), axis=0)
    return 2 * special.ndtr(normal) - 1


def with_outliers(y, outliers, sizes, rate, rng):
    """Readings with as many errors of these sizes as the rate gives and `outliers` allows, and where they are."""
    count, run = outliers
    wrong = np.zeros(y.shape, bool)
    for step, sensor in np.argwhere(rng.random(y.shape) < rate):
        wrong[step, sensor] = wrong[max(step - run + 1, 0) : step + 1].sum() < count
    return y + wrong * rng.uniform(*sizes, y.shape) * rng.choice([-1, 1], y.shape), wrong


def kalman(A, C, Q, R, y):
    """The filtered means and covariances from a vague start, and the smoothed ones."""
    mean = np.zeros(len(A))
    covariance = 3 * np.eye(len(A))
    filtered = []
    for reading in y:
        read = ~np.isnan(reading)
        rows = C[read]
        gain = covariance @ rows.T @ np.linalg.inv(rows @ covariance @ rows.T + R[read][:, read])
        filtered.append((mean + gain @ (reading[read] - rows @ mean), covariance - gain @ rows @ covariance))
        mean = A @ filtered[-1][0]
        covariance = A @ filtered[-1][1] @ A.T + Q
    smoothed = [filtered[-1]]
    for mean, covariance in filtered[-2::-1]:
        predicted = A @ covariance @ A.T + Q
        gain = covariance @ A.T @ np.linalg.inv(predicted)
        later_mean, later_covariance = smoothed[-1]
        smoothed.append(
            (mean + gain @ (later_mean - A @ mean), covariance + gain @ (later_covariance - predicted) @ gain.T)
        )
    return tuple(zip(*filtered, strict=True)), tuple(zip(*smoothed[::-1], strict=True))


#: The tracker of the manual.
MANUAL = System([[1, 1], [0, 1]], [[1], [1]], [[1, 0]], 0.05, 0.5)
STEP, PUSH = [[1, 0.1], [0, 1]], [[0.005], [0.1]]
SYSTEMS = {
    "stable, 2": System([[0, -0.5], [1, 1]], [[-0.12], [0.02]], [[-2, 1]], 1, 0.2),
    "tracker, 2": System(STEP, PUSH, [[1, 0]], 1, 0.5),
    "slow rotation, 2": System(rotation(0.05), np.eye(2), [[1, 0]], 0.01, 0.3),
    "unstable, 3": System([[1.2, 1, 0], [0, 0.9, 1], [0, -0.2, 1.05]], np.eye(3), [[1, 0, 0]], 0.1, 0.2),
    "tracker, 4": System(np.kron(np.eye(2), STEP), np.kron(np.eye(2), PUSH), np.eye(4)[::2], 1, 0.2),
    "unstable, 6": System(
        linalg.block_diag(1.05 * rotation(0.4), 0.9 * rotation(1), rotation(2)) + 0.1 * np.eye(6, k=2),
        np.eye(6),
        [[1, 0, 1, 0, 0, 0], [0, 1, 0, 0, 1, 0]],
        0.05,
        0.3,
    ),
}
