"""SUNCAL's Monte Carlo fit, timed in an interpreter that has `suncal`. Prints the seconds and the uncertainty at x = 5.

python suncal_peer.py RECORD.npz SAMPLES
"""

import statistics
import sys
import time

import numpy as np
from suncal.curvefit import Array, CurveFit

record = np.load(sys.argv[1])
times = []
for _ in range(3):
    start = time.perf_counter()
    fit = CurveFit(Array(record["x"], record["y"], ux=record["ux"], uy=record["u"]), "quad")
    found = fit.monte_carlo(samples=int(sys.argv[2]))
    weights = 5.0 ** np.arange(3)
    uncertainty = np.sqrt(weights @ found.covariance @ weights)
    times.append(time.perf_counter() - start)
print(statistics.median(times), uncertainty)
