"""Filtering beside zonoopt and particles.

Set PARTICLES_PYTHON to an interpreter that has `particles` for that comparison.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import zonoopt
from scipy.sparse import csc_matrix

from benchmarks.harness import Case, python, seconds
from tests.filters import filter_for
from tests.references.systems import SYSTEMS

STEPS = 300


def zonoopt_steps(system, u, y, window):
    """Constrained zonotopes over a moving window, so that their cost does not grow."""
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
        peer = Path(__file__).parent.parent / "bootstrap_peer.py"
        return float(python(peer, path, 10_000, interpreter=os.environ["PARTICLES_PYTHON"])())


def cases():
    for name, system in SYSTEMS.items():
        _, u, y = system.record(STEPS)
        sure, both = (
            seconds(lambda s=system, r=risk, u=u, y=y: filter_for(s, risk=r).run(y, u)) / STEPS for risk in (None, 0.05)
        )
        if name != "stable, 2":
            yield Case(f"Guaranteed step, {name}", sure)
            yield Case(f"Both boxes' step, {name}", both)
            continue
        track, (theirs, boxes) = filter_for(system, risk=None).run(y, u), zonoopt_steps(system, u, y, 8)
        gap = np.abs(np.diff(boxes, axis=1)[:, 0] / (track.upper - track.lower) - 1).mean()
        yield Case(f"Guaranteed step, {name}", sure, "zonoopt", theirs, f"widths differ by {gap:.1%}")
        theirs = particles_step(system, u, y) if "PARTICLES_PYTHON" in os.environ else None
        yield Case(f"Both boxes' step, {name}", both, "particles, 10,000", theirs)
        yield Case(f"Smoothing step, {name}", seconds(lambda s=system, u=u, y=y: filter_for(s).smooth(y, u)) / STEPS)
