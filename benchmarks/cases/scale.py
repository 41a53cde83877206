"""Threads, long records and many units."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import tightfit as tf
from benchmarks.harness import Case, Measured, python, seconds
from benchmarks.problems import BOUND, problem

NOISE = tf.Uniform(bound=BOUND)
#: Prints the seconds, and the peak of the memory that is the process's own: mapped pages are the system's cache.
STREAM = """
import re, sys, threading, time, numpy as np, tightfit as tf
peak = 0
def watch():
    global peak
    while not time.sleep(0.01):
        peak = max(peak, int(re.search(r"RssAnon:\\s+(\\d+)", open("/proc/self/status").read())[1]))
threading.Thread(target=watch, daemon=True).start()
start, path = time.perf_counter(), sys.argv[1]
noise = tf.Uniform(bound=0.5) if sys.argv[2] == "uniform" else tf.Learned()
if path.endswith("npy"):
    rows = np.load(path, mmap_mode="r")
    tf.estimate(rows[:, :3], rows[:, 3], noise=noise)
else:
    tf.fit("y ~ a + b + c - 1", path, noise=noise)
print(time.perf_counter() - start, peak / 1024)
"""


def on_two_threads(call):
    os.environ["TIGHTFIT_THREADS"] = "2"
    try:
        return seconds(call)
    finally:
        os.environ["TIGHTFIT_THREADS"] = "1"


def write(path, millions):
    from pyarrow import csv, parquet, table

    def block(seed):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((10**6, 3))
        return np.c_[X, X.sum(axis=1) + rng.uniform(-BOUND, BOUND, 10**6)]

    blocks = map(block, range(millions))
    if path.suffix == ".npy":
        mapped = np.lib.format.open_memmap(path, "w+", shape=(millions * 10**6, 4))
        for k, rows in enumerate(blocks):
            mapped[k * 10**6 : (k + 1) * 10**6] = rows
        return
    schema = table(dict.fromkeys("abcy", (0.0,))).schema
    with (
        csv.CSVWriter(path, schema)
        if path.suffix == ".csv"
        else parquet.ParquetWriter(path, schema, use_dictionary=False) as file
    ):
        for rows in blocks:
            file.write_table(table(dict(zip("abcy", rows.T, strict=True))))


def long_record(order):
    X, y = problem(10, 10**7)
    if order == "sorted":
        ranks = np.argsort(X[:, 0])
        X, y = X[ranks], y[ranks]
    ours = seconds(lambda: tf.estimate(X, y, noise=NOISE))
    return Case(f"10 × 10⁷, {order}", ours, "one X @ x", seconds(lambda: X @ X[0]))


def many_units(name, noise):
    X, y = problem(3, 50_000)
    units = pd.DataFrame(X, columns=list("abc")).assign(y=y, serial=np.arange(len(y)) // 50)
    ours = Measured(lambda: on_two_threads(lambda: tf.fit("y ~ a + b + c - 1", units, noise=noise, by="serial")))
    return Case(f"1,000 units of 3 × 50, {name} noise, two cores", ours)


def cases():
    for n, m in [(20, 2000), (50, 5000), (200, 10_000)]:
        X, y = problem(n, m)

        def job(X=X, y=y):
            return tf.estimate(X, y, noise=NOISE)

        yield Case(f"Two threads, {n} × {m:,}", on_two_threads(job), "one thread", job)
    yield from map(long_record, ("shuffled", "sorted"))
    yield many_units("uniform", NOISE)
    yield many_units("default", tf.Learned())
    for suffix, millions in ((".npy", 30), (".parquet", 30), (".csv", 10)):
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder) / f"long{suffix}", millions)
            for name in ("uniform", "default"):
                elapsed, memory = map(float, python("-c", STREAM, path, name)().split())
                note = f"{memory:.0f} MB of its own memory"
                yield Case(f"3 × {millions} million from {suffix}, {name} noise", elapsed, note=note)
