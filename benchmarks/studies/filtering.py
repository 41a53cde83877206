"""The filter over long records: escapes from the guaranteed box, its width, and the coverage of the probable one.

python -m benchmarks.studies.filtering [linear] [machines] [refuted] [outliers] [--steps 100000]

The guaranteed box is followed for all the steps, and both boxes for a tenth of them.
"""

import argparse
from unittest import mock

import numpy as np

from benchmarks.filter_peers import unscented_filter
from tests.filters import filter_for, filter_of, held
from tests.references.machines import MACHINES
from tests.references.systems import MANUAL, SYSTEMS, correlated_uniform, with_outliers
from tightfit.filtering.monitor import Monitor

#: The first steps are left out of mean widths, since they only show how wide the first box was.
SETTLED = 50


def widths(track, kind=""):
    return (getattr(track, f"{kind}upper") - getattr(track, f"{kind}lower"))[SETTLED:]


def escapes(track, x):
    return (~held(track, x, "worst_")).sum()


def linear(steps):
    """| System, states | Escapes | Above the batch width | 95 % box covers | Its share of the width |"""
    short = steps // 10
    for name, system in SYSTEMS.items():
        x, u, y = system.record(steps, 1)
        sure = filter_for(system, risk=None).run(y, u)
        likely = filter_for(system).run(y[:short], u[:short])
        exact = {k: np.diff(system.batch_box(u, y[: k + 1], k), axis=0)[0] for k in range(100, 400, 15)}
        excess = np.mean([(sure.upper - sure.lower)[k] / best for k, best in exact.items()]) - 1
        share = np.mean(widths(likely) / widths(likely, "worst_"))
        yield name, escapes(sure, x), f"{max(excess, 0):.2%}", f"{held(likely, x[:short]).mean():.3f}", f"{share:.2f}"


def machines(steps):
    """| Machine | Escapes | Growth | 95 % box covers | Its share of the width | UKF covers | UKF's width |"""
    short = steps // 10
    for name, machine in MACHINES.items():
        x, u, y = machine.record(steps, 1)
        sure = filter_of(machine, risk=None).run(y, u)
        growth = widths(sure)[-short:].mean(axis=0) / widths(sure)[:short].mean(axis=0)
        likely = filter_of(machine).run(y[:short], u[:short])
        lower, upper = unscented_filter(machine, u[:short], y[:short])
        yield (
            name,
            escapes(sure, x),
            f"{growth.max():.2f}",
            f"{held(likely, x[:short]).mean():.3f}",
            f"{np.mean(widths(likely) / widths(likely, 'worst_')):.2f}",
            f"{((lower <= x[:short]) & (x[:short] <= upper)).all(axis=1).mean():.3f}",
            f"{np.mean((upper - lower)[SETTLED:].mean(axis=0) / widths(likely).mean(axis=0)):.2f}",
        )


def _errors(steps, rng):
    """Disturbances and errors within ±1, of each kind."""
    w, v = rng.uniform(-1, 1, (2, steps, 1))
    swell = np.sin(2 * np.pi * np.arange(steps) / 400)[:, None]
    return {
        "As stated": (w, v),
        "A steady load of half the bound": (0.5 + w / 2, v),
        "A steady load of a fifth": (0.2 + 0.8 * w, v),
        "A load that swings over 400 steps": (swell / 2 + w / 2, v),
        "Errors with a correlation of 0.9": (w, correlated_uniform(rng, v.shape, 0.9)),
        "Disturbances at their bounds": (np.sign(w), v),
        "Errors at their bounds": (w, np.sign(v)),
    }


def refuted(steps):
    """| The noise | Covers | Steps widened | Covers if untested | Width over untested |"""
    length = 1000
    records = [_errors(length, np.random.default_rng(seed)) for seed in range(max(steps // 20 // length, 1))]
    for kind in records[0]:
        results = []
        for record in records:
            x, u, y = MANUAL.driven_by(*record[kind])
            tested = filter_for(MANUAL).run(y, u)
            with mock.patch.object(Monitor, "alarm", 0.0):
                untested = filter_for(MANUAL).run(y, u)
            widened = sum(run.last - run.first + 1 for run in tested.refuted) / length
            ratio = np.mean(widths(tested).mean(axis=0) / widths(untested).mean(axis=0))
            results.append([held(tested, x).mean(), widened, held(untested, x).mean(), ratio])
        yield kind, *(f"{value:.3f}" for value in np.mean(results, axis=0))


def outliers(steps):
    """| Glitches, in bounds | Escapes | Named | Blamed wrongly | 95 % box covers | Guaranteed width | 95 % width |"""
    for sizes in ((1, 2), (2, 4), (10, 1000)):
        x, u, y = MANUAL.record(steps // 20, 1)
        spoiled, wrong = with_outliers(y, (2, 20), np.multiply(sizes, MANUAL.v), 0.02, np.random.default_rng(2))
        track = filter_for(MANUAL, outliers=(2, 20)).run(spoiled, u)
        clean = filter_for(MANUAL).run(y, u)
        named = sum(wrong[step, 0] for step, _ in track.suspects)
        ratios = [f"{np.mean(widths(track, kind) / widths(clean, kind)):.2f}" for kind in ("worst_", "")]
        counts = (escapes(track, x), f"{named} of {wrong.sum()}", len(track.suspects) - named)
        yield f"{sizes[0]} to {sizes[1]}", *counts, f"{held(track, x).mean():.3f}", *ratios


if __name__ == "__main__":
    studies = {study.__name__: study for study in (linear, machines, refuted, outliers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=f"any of {', '.join(studies)}; all by default")
    parser.add_argument("--steps", type=int, default=100_000)
    arguments = parser.parse_args()
    for name in arguments.studies or studies:
        header = studies[name].__doc__
        print(f"\n{header}\n|---|{'--:|' * (header.count('|') - 2)}")
        for row in studies[name](arguments.steps):
            print(f"| {' | '.join(map(str, row))} |", flush=True)
