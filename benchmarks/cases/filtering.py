"""Filtering beside zonoopt, particles and codac.

Set PARTICLES_PYTHON to an interpreter that has `particles` for that comparison.
"""

import os
import time

import numpy as np

from benchmarks.filter_peers import codac_filter, particles_step, zonoopt_steps
from benchmarks.harness import Case, Measured, seconds
from tests.filters import filter_for, filter_of
from tests.references.machines import MACHINES
from tests.references.systems import MANUAL, SYSTEMS, chain_of_tanks, dense_system

STEPS = 300
START_UP = 10
#: codac's grid is refined until its boxes are as tight as ours, or it has this many cells.
MOST_CELLS = 600


def timed_steps(work, make, u, y):
    """The mean step after the start-up, with the slowest beside the median. Each step is the quickest of two runs."""
    times = np.empty((2, len(y)))
    for run in times:
        tracker = make()
        for k in range(len(y)):
            start = time.process_time()
            tracker.run(y[k : k + 1], u[k : k + 1])
            run[k] = time.process_time() - start
    times = times.min(axis=0)[START_UP:]
    return Case(
        work, times.mean(), note=f"the slowest step takes {times.max() / np.median(times):.1f} times the median"
    )


def both_kinds(name, make, u, y):
    yield timed_steps(f"Guaranteed step, {name}", lambda: make(risk=None), u, y)
    yield timed_steps(f"Both boxes' step, {name}", make, u, y)


def beside_bootstrap():
    system = SYSTEMS["stable, 2"]
    _, u, y = system.record(STEPS)
    ours = Measured(lambda: seconds(lambda: filter_for(system).run(y, u)) / STEPS)
    theirs = Measured(lambda: particles_step(system, u, y)) if "PARTICLES_PYTHON" in os.environ else None
    return Case("Both boxes' step, stable, 2", ours, "particles, 10,000", theirs)


def beside_linear_peers():
    system = SYSTEMS["stable, 2"]
    _, u, y = system.record(STEPS)
    track = filter_for(system, risk=None).run(y, u)
    theirs, boxes = zonoopt_steps(system, u, y, 8)
    gap = np.abs(np.diff(boxes, axis=1)[:, 0] / (track.upper - track.lower) - 1).mean()
    ours = seconds(lambda: filter_for(system, risk=None).run(y, u)) / STEPS
    yield Case("Guaranteed step, stable, 2", ours, "zonoopt", theirs, f"widths differ by {gap:.1%}")
    yield beside_bootstrap()
    yield Case("Smoothing step, stable, 2", seconds(lambda: filter_for(system).smooth(y, u)) / STEPS)


def beside_codac(name, machine, steps=60):
    """codac with a single box, and with the coarsest grid that is as tight as we are, or else its finest."""
    _, u, y = machine.record(steps)
    track = filter_of(machine, risk=None).run(y, u)
    widths = (track.upper - track.lower)[steps // 2 :].mean(axis=0)
    ours = seconds(lambda: filter_of(machine, risk=None).run(y, u)) / steps
    grids = [parts for parts in (1, 3, 8, 20) if parts ** len(widths) <= MOST_CELLS]
    for parts in grids:
        theirs, found = codac_filter(machine, u, y, parts)
        ratio = (found[steps // 2 :].mean(axis=0) / widths).mean()
        if parts in (1, grids[-1]) or ratio <= 1:
            peer = "codac, one box" if parts == 1 else f"codac, {parts} cells a side"
            yield Case(f"Guaranteed step, {name}", ours, peer, theirs, f"its boxes are {ratio:.2f} times as wide")
        if ratio <= 1:
            break
    _, u, y = machine.record(STEPS)
    yield timed_steps(f"Both boxes' step, {name}", lambda: filter_of(machine), u, y)


def cases():
    yield from beside_linear_peers()
    small = {name: system for name, system in SYSTEMS.items() if name != "stable, 2"}
    large = {"30 tanks": chain_of_tanks(30), "dense, 30": dense_system(30, 10)}
    for name, system in (small | large).items():
        _, u, y = system.record(40 if name in large else STEPS)
        yield from both_kinds(name, lambda system=system, **options: filter_for(system, **options), u, y)
    _, u, y = MANUAL.record(STEPS)
    yield from both_kinds("2 outliers in 20", lambda **options: filter_for(MANUAL, outliers=(2, 20), **options), u, y)
    for name, machine in MACHINES.items():
        yield from beside_codac(name, machine)
