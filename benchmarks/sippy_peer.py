"""SIPPY's output-error fit, timed in an interpreter that has `sippy_unipi`. Prints the seconds and the a's.

python sippy_peer.py RECORD.npz
"""

import contextlib
import io
import statistics
import sys
import time

import numpy as np
from sippy_unipi import system_identification

record = np.load(sys.argv[1])
times = []
for _ in range(3):
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        model = system_identification(record["y"], record["u"], "OE", OE_orders=[2, 2, 0])
    times.append(time.perf_counter() - start)
print(statistics.median(times), *model.G.den[0][0][1:3])
