"""The command line, from the start of the process to its end."""

import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import Case, python

FORMULA = "emf_mV ~ poly(t_degC, 8, raw=True)"
IMPORTS = "import numpy, scipy.linalg, scipy.special, numba, pandas, formulaic, typer"


def cases():
    with tempfile.TemporaryDirectory() as name:
        folder, t = Path(name), np.linspace(0, 4, 1000)
        python("-m", "tightfit", "demo", "--save", table := folder / "j.csv")()
        errors = np.random.default_rng(0).uniform(-0.1, 0.1, 1000)
        np.savetxt(record := folder / "r.csv", np.c_[t, np.sin(t * t * 9), 2 * np.exp(-t) + errors], header="t u y")
        (model := folder / "m.toml").write_text(
            'A = 1\nC = 1\ninitial = [0, 3]\nprocess_noise = "uniform:0.01"\nmeasurement_noise = "uniform:0.1"'
        )
        fit = ("-m", "tightfit", "fit", table, FORMULA, "--noise", "rounded")
        curve = (
            "-m",
            "tightfit",
            "curve",
            record,
            "a * exp(-b * t)",
            "--bounds",
            "a=0,5",
            "--bounds",
            "b=0,3",
            "--noise",
            "uniform:0.1",
        )
        yield Case("fit, 971 rows", python(*fit), "importing its libraries", python("-c", IMPORTS))
        yield Case("fit with a report", python(*fit, "--report", folder / "r.html"))
        yield Case("arx, 1,000 rows", python("-m", "tightfit", "arx", record, "--na", 2, "--nb", 2))
        yield Case("filter, 1,000 rows", python("-m", "tightfit", "filter", record, model))
        yield Case("curve, 1,000 rows", python(*curve))
        yield Case("--help", python("-m", "tightfit", "--help"))
        for work, arguments in (("fit", fit), ("curve", curve)):
            start = time.perf_counter()
            python(*arguments, NUMBA_CACHE_DIR=str(folder / work))()
            yield Case(f"First run of {work}, which compiles", time.perf_counter() - start)
