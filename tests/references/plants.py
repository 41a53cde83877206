"""Plants in and outside the class of a model of low order, and their records with noise of several kinds."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, signal

#: Steps that are simulated and thrown away, so that a record does not start from rest.
RUN_IN = 200


class Plant(NamedTuple):
    """y = B/A u with a delay of one. `hold` is how many steps a suitable test input keeps each level."""

    a: np.ndarray
    b: np.ndarray
    hold: int = 1

    @classmethod
    def sampled(cls, denominator, dt, hold=1):
        """A continuous plant of gain one behind a zero-order hold."""
        numerator, discrete, _ = signal.cont2discrete(([denominator[-1]], denominator), dt)
        return cls(discrete[1:], numerator[0][1:], hold)

    @property
    def params(self):
        return np.r_[self.a, self.b]

    @property
    def orders(self):
        return {"na": len(self.a), "nb": len(self.b)}

    def response(self, u):
        return signal.lfilter(np.r_[0, self.b], np.r_[1, self.a], u)

    def run(self, steps, rng):
        """A random input and the true output, from a state that is not rest."""
        u = np.repeat(rng.uniform(-1, 1, steps + RUN_IN), self.hold)[: steps + RUN_IN]
        return u[RUN_IN:], self.response(u)[RUN_IN:]

    def record(self, steps, rng, *, equation=0.0, sensor=0.0, closed_loop=False, uniform=False):
        """The two noises are sized by what each adds to the output, as a share of its standard deviation."""
        total = steps + RUN_IN
        A = np.r_[1, self.a]
        B = np.r_[0, self.b, np.zeros(len(self.a) - len(self.b))]
        reference = np.repeat(rng.choice([-1.0, 1.0], total), self.hold)[:total]
        w, e = rng.uniform(-(3**0.5), 3**0.5, (2, total)) if uniform else rng.standard_normal((2, total))
        spread = self.response(reference).std()
        w = w * equation * spread / np.linalg.norm(signal.lfilter([1], A, np.eye(1, 2000)[0]))
        e = e * sensor * spread
        gain = 0.0
        if closed_loop:  # the largest of these with a gain margin of two
            gain = next(k for k in 0.5 ** np.arange(1, 12) if np.abs(np.roots(A + 2 * k * B)).max() < 1)
        y = signal.lfilter(B, A + gain * B, reference) + signal.lfilter([1], A + gain * B, w + signal.lfilter(A, 1, e))
        return {"u": (reference - gain * y)[RUN_IN:], "y": y[RUN_IN:]}


THIRD = np.convolve([1, 0.5, 1], [1, 0.7])
FOURTH = np.convolve([1, 0.2, 1], [1, 0.6, 9])
PLANTS = {
    "second, slow": Plant(np.array([-1.5, 0.7]), np.array([1.0, 0.5])),
    "second, fast": Plant.sampled([1, 0.04, 1], 2 * np.pi * 5 / 500, 10),
    "third, slow": Plant.sampled(THIRD, 0.8),
    "third, fast": Plant.sampled(THIRD, 0.15, 5),
    "fourth, slow": Plant.sampled(FOURTH, 0.5),
    "fourth, fast": Plant.sampled(FOURTH, 0.1, 5),
}


LAG = Plant(np.array([-0.9]), np.array([0.2]))


def wandering(seed, steps, load=0.01):
    """`LAG` in open loop, with a load that is a random walk of steps of this size."""
    rng = np.random.default_rng(seed)
    u = rng.normal(0, 0.12, steps)
    return {"u": u, "y": LAG.response(u + rng.normal(0, load, steps).cumsum()) + rng.normal(0, 0.05, steps)}


def regulated(seed, steps, test_signal=0.0):
    """`LAG` under PI control, with a steady set-point and a load that is a random walk."""
    rng = np.random.default_rng(seed)
    B, A, N, D = np.r_[0, LAG.b], np.r_[1, LAG.a], [1.1, -1], [1, -1]
    noise = LAG.response(rng.normal(0, 0.01, steps).cumsum()) + rng.normal(0, 0.05, steps)
    added = rng.normal(0, test_signal, steps)
    noise += LAG.response(added)
    y = signal.lfilter(np.convolve(A, D), np.convolve(A, D) + np.convolve(B, N), noise)
    return {"u": added - signal.lfilter(N, D, y), "y": y}


def simulated(unknowns, na, u):
    """The output for the a's, the b's and then the state of SciPy's filter."""
    a, b, state = unknowns[:na], unknowns[na:-na], unknowns[-na:]
    return signal.lfilter(np.r_[0, b], np.r_[1, a], u, zi=state)[0]


def with_state(plant, u, x):
    """The plant's parameters, and the state from which it gives the true output x."""
    na = len(plant.a)
    state = signal.lfilter(np.r_[1, plant.a], 1, x[:na]) - signal.lfilter(np.r_[0, plant.b], 1, u[:na])
    return np.r_[plant.params, state]


def output_jacobian(unknowns, na, u):
    """By complex steps, which are exact."""
    steps = 1e-30j * np.eye(len(unknowns))
    return np.column_stack([simulated(unknowns + step, na, u).imag for step in steps]) * 1e30


def extreme_plants(plant, u, x, y, bound, rounds=4):
    """For each parameter and sign, unknowns that keep every error within the bound and push that parameter far.

    Linear programmes by HiGHS move away from the true plant, and each move is halved until it is really feasible.
    With one round and no halving they would give the box of the linearised set, which is returned too.
    """
    na = len(plant.a)
    truth = with_state(plant, u, x)
    read = ~np.isnan(y)
    found = []
    linearised = []
    for goal in np.r_[np.eye(len(plant.params), len(truth)), -np.eye(len(plant.params), len(truth))]:
        point = truth
        for attempt in range(rounds):
            basis, triangle = np.linalg.qr(output_jacobian(point, na, u)[read] / bound)
            residuals = (y - simulated(point, na, u))[read] / bound
            cost = np.linalg.solve(triangle.T, goal)
            room = 1 - 1e-4 * (attempt > 0)
            rows = (basis, residuals - room, residuals + room)
            best = optimize.milp(-cost / np.abs(cost).max(), constraints=rows, bounds=(-np.inf, np.inf))
            if best.x is None:
                break
            step = np.linalg.solve(triangle, best.x)
            if not attempt:
                linearised.append(goal @ (point + step))
            trials = (point + share * step for share in (1, 0.999, 0.99, 0.9, 0.5, 0.25, 0.1, 0.01))
            point = next((one for one in trials if np.nanmax(np.abs(y - simulated(one, na, u))) <= bound), point)
        found.append(point[: len(plant.params)])
    upper, minus_lower = np.split(np.array(linearised), 2)
    return np.array(found), upper + minus_lower


#: The PI controller of a closed loop, whose gains are 1 and 0.05 a step.
CONTROLLER = ([1.05, -1.0], [1.0, -1.0])


def lags(*time_constants):
    return np.poly([-1 / tau for tau in time_constants]) * np.prod(time_constants)


def sampled(numerator, denominator):
    b, a, _ = signal.cont2discrete((numerator, denominator), 1)
    return Plant(a[1:], b[0][1:], 10)


def delayed_lag(time_constant, whole, fraction):
    """The exact samples of a lag whose delay is no whole number of steps."""
    pole = np.exp(-1 / time_constant)
    late = pole ** (1 - fraction)
    return Plant(np.array([-pole]), np.r_[np.zeros(whole), 1 - late, late - pole], 10)


class Case(NamedTuple):
    """A plant, and the orders that are fitted to it."""

    plant: Plant
    orders: dict

    def response(self, angles):
        return signal.freqz(np.r_[0, self.plant.b], np.r_[1, self.plant.a], angles)[1]

    def record(self, rng, steps=600, *, pole=0.0, closed_loop=False):
        """From a state that is not rest. The noise has this pole, and 5 % of the output's size."""
        total = steps + RUN_IN
        u = np.repeat(rng.choice([-1.0, 1.0], total), self.plant.hold)[:total]
        x = self.plant.response(u)
        noise = signal.lfilter([(1 - pole**2) ** 0.5], [1, -pole], rng.normal(0, 0.05 * x.std(), total))
        if closed_loop:
            N, D = CONTROLLER
            A, B = np.r_[1, self.plant.a], np.r_[0, self.plant.b]
            characteristic = np.polynomial.polynomial.polyadd(np.convolve(A, D), np.convolve(B, N))
            u = signal.lfilter(np.convolve(A, N), characteristic, u - noise)
            x = self.plant.response(u)
        return {"u": u[RUN_IN:], "y": (x + noise)[RUN_IN:]}

    def is_within(self, bode):
        """Whether a Bode envelope holds the plant at every frequency."""
        magnitude, phase = bode.magnitude.table, bode.phase.table
        truth = self.response(magnitude.index.to_numpy())
        degrees = np.degrees(np.angle(truth))
        turned = degrees + 360 * np.ceil((phase["lower"].clip(-1e6) - degrees) / 360)
        return holds(magnitude, 20 * np.log10(abs(truth))) and holds(phase, turned)


def holds(table, truth, prefix=""):
    return bool(((table[f"{prefix}lower"] <= truth) & (truth <= table[f"{prefix}upper"])).all())


IN_CLASS = {
    "one lag": Case(sampled([1], lags(20)), {"na": 1, "nb": 1}),
    "two lags": Case(sampled([1], lags(30, 6)), {"na": 2, "nb": 2}),
}
OUT_OF_CLASS = {
    "four lags": Case(sampled([1], lags(30, 6, 2, 1)), {"na": 2, "nb": 1, "nk": 3}),
    "a small resonance": Case(sampled([1], np.polymul(lags(15), [1, 0.3, 1])), {"na": 1, "nb": 1, "nk": 2}),
    "an inverse response": Case(sampled([-3, 1], lags(20, 4, 1.5)), {"na": 2, "nb": 2, "nk": 2}),
    "a slow tail": Case(sampled([45, 1], lags(50, 8, 1)), {"na": 1, "nb": 1, "nk": 2}),
    "a fractional delay": Case(delayed_lag(12, 2, 0.4), {"na": 1, "nb": 1, "nk": 3}),
}
