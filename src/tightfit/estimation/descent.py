"""BFGS with backtracking (Nocedal and Wright, 2006, chapter 6). SciPy's costs more in set-up than this does in all."""

from collections.abc import Callable

import numpy as np

from tightfit._utils.arrays import Floats

#: The value and the gradient at a point, given a guess of the value.
Objective = Callable[[Floats, float], tuple[float, Floats]]

MOST_STEPS = 100
#: A step must deliver this share of the gain that the gradient promises: Armijo's rule.
SUFFICIENT_GAIN = 0.05
#: One that does not is shrunk by this factor, at most so many times.
SHRINK = 0.35
MOST_SHRINKS = 12
#: A step that shows less curvature than this share of its gain would make the update unstable.
SUFFICIENT_CURVATURE = 0.05


def descend(objective: Objective, x: Floats, first: tuple[float, Floats], inverse: Floats, tolerance: float) -> Floats:
    """A point near the minimum.

    Args:
        objective: what to minimise.
        x, first: the start, and the objective there.
        inverse: a guess of the inverse Hessian.
        tolerance: stop when a step promises a smaller gain than this.
    """
    value, gradient = first
    for _ in range(MOST_STEPS):
        step = -inverse @ gradient
        for _ in range(MOST_SHRINKS):
            gain = -float(gradient @ step)
            if gain < tolerance:
                return x
            next_value, next_gradient = objective(x + step, value - gain / 2)
            if next_value < value - SUFFICIENT_GAIN * gain:
                break
            step *= SHRINK
        else:
            return x
        inverse = _updated(inverse, step, next_gradient - gradient, gain)
        x = x + step
        value, gradient = next_value, next_gradient
    return x


def _updated(inverse: Floats, step: Floats, change: Floats, gain: float) -> Floats:
    """The inverse Hessian after a step that changed the gradient so. Where the objective is flat, steps double."""
    curvature = float(change @ step)
    if curvature <= SUFFICIENT_CURVATURE * gain:
        return 2 * inverse
    implied = inverse @ change / curvature
    return inverse + np.outer(step, step * (1 + change @ implied) / curvature - implied) - np.outer(implied, step)
