"""An equation of ten inputs by Monte Carlo. Prints the seconds for a 95 % interval and a standard uncertainty.

python quantity_peer.py suncal|metrolopy DRAWS
"""

import statistics
import sys
import time

import numpy as np

VALUES = np.linspace(1.0, 2.8, 10)
BOUND = 0.02
REPEATS = 8
TEXT = "x0 * x1 / x2 + sqrt(x3) * exp(-x4) + x5 * (x6 - x7) / (x8 + x9)"


def equation(x, functions):
    return x[0] * x[1] / x[2] + functions.sqrt(x[3]) * functions.exp(-x[4]) + x[5] * (x[6] - x[7]) / (x[8] + x[9])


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


if __name__ == "__main__":
    run = {"suncal": with_suncal, "metrolopy": with_metrolopy}[sys.argv[1]]
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        run(int(sys.argv[2]))
        times.append(time.process_time() - start)
    print(statistics.median(times[1:]))
