"""The command line, from the start of the process to its end."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import tightfit as tf
from benchmarks.harness import Case, Measured, once, python, seconds

FORMULA = "emf_mV ~ poly(t_degC, 8, raw=True)"
IMPORTS = "import numpy, scipy.linalg, scipy.special, numba, pandas, formulaic, typer"
FILTER = 'A = 1\nC = 1\ninitial = [0, 3]\nprocess_noise = "uniform:0.01"\nmeasurement_noise = "uniform:0.1"'
#: The least that a script in pandas would do in place of `apply`: read the file, and write it with five more columns.
COPY = """
import sys, pandas as pd
table = pd.read_csv(sys.argv[1])
readings = pd.to_numeric(table["emf_mV"], errors="coerce")
table.assign(**{name: readings / 7 for name in "abcde"}).to_csv(sys.argv[2], index=False)
"""


def tightfit(*arguments, **environment):
    return python("-m", "tightfit", *arguments, **environment)


def write_record(path):
    t = np.linspace(0, 4, 1000)
    errors = np.random.default_rng(0).uniform(-0.1, 0.1, len(t))
    np.savetxt(path, np.c_[t, np.sin(t * t * 9), 2 * np.exp(-t) + errors], header="t u y")


def write_log(path):
    """A million rows, one in a thousand of which has no reading."""
    rng = np.random.default_rng(0)
    count = 10**6
    log = pd.DataFrame(
        {"t_degC": rng.uniform(-200, 750, count).round(2), "emf_mV": rng.uniform(-7, 42, count).round(3)}
    )
    log = log.astype(object)
    log.iloc[::1000] = "OVER"
    log.to_csv(path, index=False)


def on_the_demo(job):
    """The time of the call that `job` makes of the demonstration's table, and of a path for a report."""

    def measure():
        with tempfile.TemporaryDirectory() as folder:
            tightfit("demo", "--save", table := Path(folder) / "j.csv")()
            return seconds(job(table, Path(folder) / "r.html"), budget=2.0)

    return Measured(measure)


def report_by_command():
    def job(table, page):
        return tightfit("fit", table, FORMULA, "--noise", "rounded", "--report", page)

    return Case("fit with a report, by command", on_the_demo(job))


def report_in_process():
    def job(table, page):
        return lambda: tf.fit(FORMULA, table, noise=tf.Rounded()).report(page)

    return Case("fit with a report, in a running process", on_the_demo(job))


def cases():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table, record, model, log, saved, output = (
            folder / file for file in ("j.csv", "r.csv", "m.toml", "log.csv", "j.json", "out.csv")
        )
        tightfit("demo", "--save", table)()
        write_record(record)
        write_log(log)
        model.write_text(FILTER)
        fit = ("fit", table, FORMULA, "--noise", "rounded")
        curve = ("curve", record, "a * exp(-b * t)", "--bounds", "a=0,5", "--bounds", "b=0,3", "--noise", "uniform:0.1")
        apply = ("apply", saved, log, "--output", output)
        tightfit(*fit, "--save", saved)()

        yield Case("fit, 971 rows", tightfit(*fit), "importing its libraries", python("-c", IMPORTS))
        yield Case("fit with the default noise, 1,000 rows", tightfit("fit", record, "y ~ poly(t, 4, raw=True)"))
        yield report_by_command()
        yield report_in_process()
        copy = python("-c", COPY, log, output)
        yield Case("apply, a million rows", tightfit(*apply), "pandas, reading and writing alone", copy)
        yield Case("apply --inverse, a million rows", tightfit(*apply, "--inverse", "emf_mV"))
        yield Case("arx, 1,000 rows", tightfit("arx", record, "--na", 2, "--nb", 2))
        yield Case("filter, 1,000 rows", tightfit("filter", record, model))
        yield Case("curve, 1,000 rows", tightfit(*curve))
        yield Case("--help", tightfit("--help"))
        for work, arguments in (("fit", fit), ("curve", curve), ("compile", ["compile"])):
            first_run = tightfit(*arguments, NUMBA_CACHE_DIR=str(folder / work))
            yield Case(f"First run of {work}, which compiles", once(first_run))
