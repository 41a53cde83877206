"""The exact limits of two parameters when the input has bounded errors too."""

import numpy as np
from scipy.optimize import linprog


def line_limits(x, y, dx, dy):
    """Of y = a + b x. For each sign of b, |y − a − b x| <= dy + |b| dx is linear (Oettli and Prager)."""
    found = []
    for sign in (1, -1):
        ones = np.ones(len(x))
        rows = np.vstack([np.column_stack([ones, x - sign * dx]), -np.column_stack([ones, x + sign * dx])])
        bounds = [(None, None), (0, None) if sign > 0 else (None, 0)]
        for goal in np.vstack([np.eye(2), -np.eye(2)]):
            result = linprog(goal, rows, np.r_[y + dy, dy - y], bounds=bounds)
            if result.status == 0:
                found.append(result.x)
    return np.min(found, axis=0), np.max(found, axis=0)


def fitting(model, points, x, y, dx, dy, nodes=9):
    """The points (rows of parameters) for which model(x, *point) meets every row's rectangle, tried at some nodes."""
    for row in range(len(x)):
        values = model(x[row] + dx * np.linspace(-1, 1, nodes), *points.T[:, :, None])
        points = points[(values.min(axis=1) <= y[row] + dy) & (values.max(axis=1) >= y[row] - dy)]
    return points


def gridded_limits(model, lower, upper, x, y, dx, dy, side=600):
    """The extent of the points that fit, on a grid that reaches a tenth beyond a box. It is within the exact one."""
    axes = [
        np.linspace(low - (high - low) / 10, high + (high - low) / 10, side)
        for low, high in zip(lower, upper, strict=True)
    ]
    points = fitting(model, np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes)), x, y, dx, dy)
    return points.min(axis=0), points.max(axis=0)
