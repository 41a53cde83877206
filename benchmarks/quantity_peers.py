"""An equation of ten inputs, beside the Monte Carlo methods of SUNCAL and MetroloPy.

python -m benchmarks.quantity_peers [PYTHON]

PYTHON is an interpreter that has `suncal` and `metrolopy`; this one by default. Each one states the inputs and finds
a 95 % interval and a standard uncertainty. tightfit also finds the guaranteed limits and the budget. The peers run with
tightfit's number of draws, which gives their limits the same scatter, and with the million that JCGM 101 suggests.
"""

import statistics
import subprocess
import sys
import time

import numpy as np

VALUES = np.linspace(1.0, 2.8, 10)
BOUND = 0.02
DRAWS = (100_000, 1_000_000)
REPEATS = 7
TEXT = "x0 * x1 / x2 + sqrt(x3) * exp(-x4) + x5 * (x6 - x7) / (x8 + x9)"


def equation(x, functions):
    return x[0] * x[1] / x[2] + functions.sqrt(x[3]) * functions.exp(-x[4]) + x[5] * (x[6] - x[7]) / (x[8] + x[9])


def with_tightfit(_):
    import tightfit as tf

    result = equation([tf.Quantity(value, noise=tf.Uniform(bound=BOUND)) for value in VALUES], np)
    limits = result.table().iloc[0]
    return limits["upper"] - limits["lower"], result.budget().loc["combined", "contribution"]


def with_suncal(draws):
    import suncal

    model = suncal.Model(f"f = {TEXT}")
    for k, value in enumerate(VALUES):
        model.var(f"x{k}").measure(value).typeb(dist="uniform", a=BOUND)
    result = model.monte_carlo(samples=draws)
    limits = result.expand("f", conf=0.95)
    return limits.high - limits.low, result.uncertainty["f"]


def with_metrolopy(draws):
    import metrolopy

    result = equation([metrolopy.gummy(metrolopy.UniformDist(center=x, half_width=BOUND)) for x in VALUES], metrolopy)
    result.p = 0.95
    result.cimethod = "symmetric"
    result.sim(draws)
    lower, upper = result.cisim
    return upper - lower, result.usim


def timed(run, draws):
    run(draws)
    seconds = []
    for _ in range(REPEATS):
        start = time.process_time()
        width, uncertainty = run(draws)
        seconds.append(time.process_time() - start)
    name = run.__name__.removeprefix("with_")
    milliseconds = 1000 * statistics.median(seconds)
    print(f"{name:10} {draws:>9,} draws {milliseconds:7.1f} ms   width {float(width):.5f}   u {float(uncertainty):.5f}")


if __name__ == "__main__":
    if sys.argv[1:] == ["--peers"]:
        for peer in (with_suncal, with_metrolopy):
            for count in DRAWS:
                timed(peer, count)
    else:
        timed(with_tightfit, DRAWS[0])
        subprocess.run([*(sys.argv[1:] or [sys.executable]), __file__, "--peers"], check=True)
