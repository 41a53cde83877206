"""The filter over a long record: escapes from the guaranteed box, its width against the batch optimum, and coverage.

python -m benchmarks.studies.filtering [steps]
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from tests.filters import filter_for
from tests.references.systems import SYSTEMS


def row(name, steps):
    system = SYSTEMS[name]
    x, u, y = system.record(steps, 1)
    sure, likely = filter_for(system, risk=None).run(y, u), filter_for(system).run(y[: steps // 10], u[: steps // 10])
    escapes = ((x < sure.lower) | (x > sure.upper)).any(axis=1).sum()
    exact = {k: np.diff(system.batch_box(u, y[: k + 1], k), axis=0)[0] for k in range(100, 400, 15)}
    excess = np.mean([(sure.upper - sure.lower)[k] / widths for k, widths in exact.items()]) - 1
    covered = ((likely.lower <= x[: steps // 10]) & (x[: steps // 10] <= likely.upper)).all(axis=1).mean()
    share = np.mean((likely.upper - likely.lower) / (likely.worst_upper - likely.worst_lower))
    return f"| {name} | {escapes} | {abs(excess):.2%} | {covered:.3f} | {share:.2f} |"


if __name__ == "__main__":
    print("| System, states | Escapes | Above the batch width | 95 % box covers | Its share of the width |")
    print("|---|--:|--:|--:|--:|")
    with ProcessPoolExecutor() as pool:
        print(*pool.map(row, SYSTEMS, [int(sys.argv[1]) if sys.argv[1:] else 100_000] * len(SYSTEMS)), sep="\n")
