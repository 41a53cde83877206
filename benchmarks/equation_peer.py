"""lmfit's fit and confidence intervals for differential equations, with SciPy's solve_ivp.

It prints the seconds for the problem that is named. Like `lmfit_peer`, it runs in a process of its own.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.integrate import solve_ivp

#: The loosest tolerance that leaves the peer's difference quotients about four digits.
PEER_TOLERANCE = 1e-8


@dataclass(frozen=True)
class EquationProblem:
    """Equations as text and as a function. The last state is read, with Gaussian errors of size `sd`."""

    derivatives: dict[str, str]
    rates: Callable
    initial: list[float]
    truth: dict[str, float]
    t: np.ndarray
    sd: float
    method: str = "RK45"

    @property
    def start(self):
        return {name: value * factor for (name, value), factor in zip(self.truth.items(), (1.1, 0.9) * 3, strict=False)}

    def solution(self, params):
        options = {"method": self.method, "rtol": PEER_TOLERANCE, "atol": PEER_TOLERANCE / 100}
        return solve_ivp(self.rates, (0, self.t[-1]), self.initial, t_eval=self.t, args=tuple(params), **options).y[-1]

    @cached_property
    def y(self):
        return self.solution(self.truth.values()) + np.random.default_rng(0).normal(0, self.sd, len(self.t))


PROBLEMS = {
    "Absorption": EquationProblem(
        {"gut": "-ka * gut", "conc": "ka * gut / V - ke * conc"},
        lambda _, x, ka, ke, V: [-ka * x[0], ka * x[0] / V - ke * x[1]],
        [10, 0],
        {"ka": 1.5, "ke": 0.3, "V": 2.0},
        np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 10, 12]),
        0.05,
    ),
    "Lotka–Volterra": EquationProblem(
        {"prey": "a * prey - b * prey * hunters", "hunters": "c * prey * hunters - d * hunters"},
        lambda _, x, a, b, c, d: [a * x[0] - b * x[0] * x[1], c * x[0] * x[1] - d * x[1]],
        [2, 1],
        {"a": 1.0, "b": 0.5, "c": 0.4, "d": 1.2},
        np.linspace(0.4, 12, 30),
        0.05,
    ),
    "Stiff motor": EquationProblem(
        {"current": "(12 - R * current - k * speed) / 0.001", "speed": "(k * current - 0.02 * speed) / J"},
        lambda _, x, R, k, J: [(12 - R * x[0] - k * x[1]) / 0.001, (k * x[0] - 0.02 * x[1]) / J],
        [0, 0],
        {"R": 1.0, "k": 0.3, "J": 0.11},
        np.geomspace(0.0005, 5, 30),
        0.002,
        "LSODA",
    ),
}


def peer_seconds(problem):
    import lmfit

    def residuals(params):
        return problem.solution(params.valuesdict().values()) - problem.y

    start = time.process_time()
    minimizer = lmfit.Minimizer(residuals, lmfit.create_params(**problem.start))
    lmfit.conf_interval(minimizer, minimizer.minimize())
    return time.process_time() - start


if __name__ == "__main__":
    print(peer_seconds(PROBLEMS[sys.argv[1]]))
