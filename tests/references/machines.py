"""Nonlinear machines: each as expressions, and apart from those as NumPy functions that simulate it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


def wrapped(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


@dataclass
class Machine:
    """`w` and `v` bound uniform noise. `control(x, k)` gives the inputs, and `angles` are the sensors that wrap."""

    expressions: dict
    move: Callable
    read: Callable
    control: Callable
    w: list
    v: list
    initial: tuple
    angles: tuple = ()

    def record(self, steps, seed=0, *, extreme=False, initial=None):
        """States, inputs and readings."""
        rng = np.random.default_rng(seed)

        def noise(bounds):
            shape = (steps, len(bounds))
            return np.array(bounds) * (rng.choice([-1.0, 1.0], shape) if extreme else rng.uniform(-1, 1, shape))

        state = rng.uniform(*(initial or self.initial))
        x, u, y = [], [], []
        for k, (w, v) in enumerate(zip(noise(self.w), noise(self.v), strict=True)):
            x.append(state)
            u.append(self.control(state, k))
            y.append(self.read(state, u[-1]) + v)
            state = self.move(state, u[-1]) + w
        y = np.array(y)
        y[:, self.angles] = wrapped(y[:, self.angles])
        return np.array(x), np.array(u), y


BEACONS = np.array([[7.0, 0.0], [-4.0, 6.0], [-4.0, -6.0]])


def _drive(x, u):
    return x + 0.1 * np.array([u[0] * np.cos(x[2]), u[0] * np.sin(x[2]), u[1]])


def _circle(x, k):
    """Keep near a circle of radius 3, at a speed that varies."""
    wanted = np.arctan2(x[1], x[0]) + np.pi / 2 + np.arctan(np.hypot(x[0], x[1]) - 3)
    return np.array([1 + 0.3 * np.sin(k / 40), np.clip(2 * wrapped(wanted - x[2]), -1, 1)])


def _unicycle(measurement, read, v, angles=()):
    expressions = {
        "transition": [
            "east + 0.1 * speed * cos(heading)",
            "north + 0.1 * speed * sin(heading)",
            "heading + 0.1 * turn",
        ],
        "measurement": [measurement.format(east=east, north=north) for east, north in BEACONS],
        "names": ["east", "north", "heading"],
        "inputs": ["speed", "turn"],
    }
    return Machine(expressions, _drive, read, _circle, [0.01] * 3, [v] * 3, ([2, -1, 1.1], [4, 1, 2.1]), angles)


def _swing(x, u):
    rate = x[1] + 0.05 * (u[0] - 9.81 * np.sin(x[0]) - 0.1 * x[1])
    return np.array([x[0] + 0.05 * rate, rate])


def _discharge(x, u):
    return np.array([x[0] - u[0] / 7200, 0.95 * x[1] + 0.001 * u[0]])


def _terminal_voltage(x, u):
    return np.array([3.4 + 0.7 * x[0] - 0.4 * np.exp(-12 * x[0]) + 0.1 * x[0] ** 3 - x[1] - 0.05 * u[0]])


def _cycle(x, k):
    """Discharge and charge in turn, between about 15 % and 90 %."""
    return np.array([np.clip(400 * (x[0] - 0.525 - 0.375 * np.cos(k / 900)), -4, 4) + np.sin(k / 7)])


_RATE = "(rate + 0.05 * (torque - 9.81 * sin(angle) - 0.1 * rate))"
MACHINES = {
    "unicycle, ranges": _unicycle(
        "hypot({east} - east, {north} - north)",
        lambda x, u: np.hypot(BEACONS[:, 0] - x[0], BEACONS[:, 1] - x[1]),
        0.1,
    ),
    "unicycle, bearings": _unicycle(
        "arctan2({north} - north, {east} - east) - heading",
        lambda x, u: np.arctan2(BEACONS[:, 1] - x[1], BEACONS[:, 0] - x[0]) - x[2],
        0.03,
        (0, 1, 2),
    ),
    "pendulum": Machine(
        {
            "transition": [f"angle + 0.05 * {_RATE}", _RATE],
            "measurement": ["sin(angle)"],
            "names": ["angle", "rate"],
            "inputs": ["torque"],
        },
        _swing,
        lambda x, u: np.array([np.sin(x[0])]),
        lambda x, k: np.array([0.3 * np.tanh(5 * x[1]) * (1.6 - x[1] ** 2 / 8 - 2 * (1 - np.cos(x[0])))]),
        [0.002, 0.02],
        [0.03],
        ([0.2, -0.5], [0.9, 0.5]),
    ),
    "battery": Machine(
        {
            "transition": ["charge - current / 7200", "0.95 * polarisation + 0.001 * current"],
            "measurement": [
                "3.4 + 0.7 * charge - 0.4 * exp(-12 * charge) + 0.1 * charge^3 - polarisation - 0.05 * current"
            ],
            "names": ["charge", "polarisation"],
            "inputs": ["current"],
        },
        _discharge,
        _terminal_voltage,
        _cycle,
        [1e-4, 5e-4],
        [0.01],
        ([0.1, -0.02], [1.0, 0.02]),
    ),
}
