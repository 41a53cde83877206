"""Time every feature beside its best peer, on one thread unless a case says otherwise."""

import argparse
import os
import pkgutil
from importlib import import_module

from benchmarks import cases
from benchmarks.harness import row

for name in ("TIGHTFIT_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[name] = "1"

areas = [module.name for module in pkgutil.iter_modules(cases.__path__)]
parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("areas", nargs="*", help=f"any of {', '.join(areas)}; all by default")
for area in parser.parse_args().areas or areas:
    if area not in areas:
        parser.error(f"there is no area {area!r}")
    module = import_module(f"benchmarks.cases.{area}")
    print(f"\n### {module.__doc__.splitlines()[0].rstrip('.')}\n")
    print("| Work | tightfit | Peer | Its time | Ratio | Note |\n|---|--:|---|--:|--:|---|")
    for case in module.cases():
        print(row(case), flush=True)
