"""Filters made with other libraries: zonoopt, particles, codac and FilterPy."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import stats
from scipy.sparse import csc_matrix

from benchmarks.harness import python
from tests.references.machines import BEACONS, wrapped


def zonoopt_steps(system, u, y, window):
    """Constrained zonotopes over a moving window, so that their cost does not grow."""
    import zonoopt

    settings, n = zonoopt.OptSettings(), len(system.A)
    settings.eps_prim = settings.eps_dual = 1e-3
    A, C = csc_matrix(system.A), csc_matrix(system.C)
    push, error = (
        zonoopt.Zono(csc_matrix(system.G * system.w), np.zeros(n)),
        csc_matrix(system.v * np.eye(len(system.C))),
    )
    boxes, start = [], time.perf_counter()
    for k in range(len(y)):
        first = max(k - window, 0)
        lower, upper = boxes[first] if first else (np.full(n, -3.0), np.full(n, 3.0))
        state = zonoopt.Zono(csc_matrix(np.diag(upper - lower) / 2), (lower + upper) / 2)
        for j in range(first, k + 1):
            state = zonoopt.minkowski_sum(zonoopt.affine_map(state, A, u[j - 1]), push) if j > first else state
            state = zonoopt.intersection(state, zonoopt.Zono(error, y[j]), C)
        box = state.bounding_box(settings)
        boxes.append((box.lower(), box.upper()))
    return (time.perf_counter() - start) / len(y), np.array(boxes)


def particles_step(system, u, y):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "system.npz", **vars(system), u=u, y=y)
        peer = Path(__file__).parent / "bootstrap_peer.py"
        return float(python(peer, path, 10_000, interpreter=os.environ["PARTICLES_PYTHON"])())


def _codac_model(machine):
    """The transition as a function of (state, inputs), and a contractor on (state, inputs, true readings)."""
    import codac

    names = machine.expressions["names"] + machine.expressions["inputs"]
    functions = {name: getattr(codac, name) for name in ("sin", "cos", "exp")}
    functions["hypot"] = lambda a, b: codac.sqrt(codac.sqr(a) + codac.sqr(b))

    def built(texts, variables):
        values = {name: variables[j] for j, name in enumerate(names)}
        return [eval(text.replace("^", "**"), functions | values) for text in texts]

    known = codac.VectorVar(len(names))
    transition = codac.AnalyticFunction([known], codac.vec(*built(machine.expressions["transition"], known)))
    joint = codac.VectorVar(len(names) + len(machine.v))
    readings = [joint[len(names) + i] for i in range(len(machine.v))]
    if machine.angles:  # in polar form, which has no jump
        gaps = []
        for (east, north), bearing in zip(BEACONS.tolist(), readings, strict=True):
            offsets = (east - joint[0], north - joint[1])
            distance = functions["hypot"](*offsets)
            gaps += [
                offsets[0] - distance * codac.cos(joint[2] + bearing),
                offsets[1] - distance * codac.sin(joint[2] + bearing),
            ]
    else:
        gaps = [
            value - reading
            for value, reading in zip(built(machine.expressions["measurement"], joint), readings, strict=True)
        ]
    if len(gaps) == 1:  # a vector needs two entries
        gaps.append(0 * joint[0])
    contractor = codac.CtcInverse(codac.AnalyticFunction([joint], codac.vec(*gaps)), codac.Vector([0.0] * len(gaps)))
    return transition, codac.CtcFixpoint(contractor, 0.1)


def _regridded(boxes, parts):
    """For each cell of a grid on the boxes' hull, the hull of what they have in it."""
    edges = np.linspace(boxes[:, :, 0].min(axis=0), boxes[:, :, 1].max(axis=0), parts + 1)
    n = boxes.shape[1]
    cells = []
    for place in np.ndindex(*[parts] * n):
        lower = np.maximum(boxes[:, :, 0], edges[place, range(n)])
        upper = np.minimum(boxes[:, :, 1], edges[np.add(place, 1), range(n)])
        meets = (lower <= upper).all(axis=1)
        if meets.any():
            cells.append(np.c_[lower[meets].min(axis=0), upper[meets].max(axis=0)])
    return cells


def codac_filter(machine, u, y, parts):
    """The recursive paving of Kieffer, Jaulin and Walter (2002), with `parts` cells along each state.

    Returns the seconds that a step spends in codac, without the regridding, and the width of each state at each step.
    """
    import codac

    transition, contractor = _codac_model(machine)
    n = len(machine.w)
    pushes = np.outer(machine.w, [-1, 1])
    boxes = np.array(machine.initial, float).T[None]
    spent = 0.0
    widths = []
    for inputs, readings in zip(u, y, strict=True):
        held = np.c_[inputs, inputs].tolist()
        allowed = (readings[:, None] + np.outer(machine.v, [-1, 1])).tolist()
        cells = [cell.tolist() for cell in _regridded(boxes, parts)]
        kept = []
        images = []
        start = time.process_time()
        for cell in cells:
            joint = codac.IntervalVector(cell + held + allowed)
            contractor.contract(joint)
            if not joint.is_empty():
                kept.append(joint)
                images.append(transition.eval(joint.subvector(0, n + len(held) - 1)))
        spent += time.process_time() - start
        widths.append([max(box[j].ub() for box in kept) - min(box[j].lb() for box in kept) for j in range(n)])
        boxes = np.array([[[box[j].lb(), box[j].ub()] for j in range(n)] for box in images]) + pushes
    return spent / len(y), np.array(widths)


def unscented_filter(machine, u, y, risk=0.05):
    """Lower and upper limits at each step, told the true variances. They are Šidák's, so they are meant to be joint."""
    from filterpy.kalman import MerweScaledSigmaPoints, UnscentedKalmanFilter

    n = len(machine.w)
    angles = list(machine.angles)

    def difference(first, second):
        gaps = first - second
        gaps[angles] = wrapped(gaps[angles])
        return gaps

    def mean(points, weights):
        return points[0] + weights @ np.array([difference(point, points[0]) for point in points])

    tracker = UnscentedKalmanFilter(
        dim_x=n,
        dim_z=len(machine.v),
        dt=1,
        hx=machine.read,
        fx=lambda x, dt, u: x if u is None else machine.move(x, u),
        points=MerweScaledSigmaPoints(n, alpha=0.5, beta=2, kappa=0),
        z_mean_fn=mean,
        residual_z=difference,
    )
    tracker.x = np.mean(machine.initial, axis=0)
    tracker.P = np.diag(np.ptp(machine.initial, axis=0) ** 2 / 12)
    tracker.Q = np.diag(np.square(machine.w) / 3)
    tracker.R = np.diag(np.square(machine.v) / 3)
    radius = stats.norm.ppf((1 + (1 - risk) ** (1 / n)) / 2)
    limits = []
    for k in range(len(y)):
        tracker.predict(u=u[k - 1] if k else None)
        tracker.sigmas_f = tracker.points_fn.sigma_points(tracker.x, tracker.P)  # so that they include Q
        tracker.update(y[k], u=u[k])
        limits.append(tracker.x + np.outer([-radius, radius], np.sqrt(tracker.P.diagonal())))
    return np.array(limits).transpose(1, 0, 2)
