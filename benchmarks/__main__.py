"""Time every feature beside its best peer or beside another commit, on one thread unless a case says otherwise."""

import argparse
import ast
import os
from importlib import import_module
from pathlib import Path

from benchmarks import against
from benchmarks.harness import PROCESSOR_TIME, line, row, use_one_thread

AREAS = {path.stem: path for path in sorted(Path(__file__).with_name("cases").glob("[a-z]*.py"))}


def print_heading(area):
    """It is read from the source, so that a comparison of commits imports tightfit only in its two workers."""
    title = ast.get_docstring(ast.parse(AREAS[area].read_text(encoding="utf-8"))).splitlines()[0]
    print(f"\n### {title.rstrip('.')}\n")


def beside_peers(areas):
    for area in areas:
        print_heading(area)
        print("| Work | tightfit | Peer | Its time | Ratio | Note |\n|---|--:|---|--:|--:|---|")
        for case in import_module(f"benchmarks.cases.{area}").cases():
            print(row(case), flush=True)


def beside_commit(areas, commit):
    with against.source_of(commit) as source:
        for area in areas:
            print_heading(area)
            print(line("Work", "This tree", commit, "Ratio", "Note"), "|---|--:|--:|--:|---|", sep="\n")
            for cells in against.compared(f"benchmarks.cases.{area}", source):
                print(line(*cells), flush=True)


parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("areas", nargs="*", help=f"any of {', '.join(AREAS)}; all by default")
parser.add_argument("--against", metavar="COMMIT", help="a commit, or a folder with a checkout, in place of the peers")
parser.add_argument(
    "--processor-time", action="store_true", help="for a busy machine; it does not suit the cases on two cores"
)
options = parser.parse_args()
if unknown := [area for area in options.areas if area not in AREAS]:
    parser.error(f"there is no area {unknown[0]!r}")
use_one_thread()
if options.processor_time:
    os.environ[PROCESSOR_TIME] = "1"
if options.against is None:
    beside_peers(options.areas or AREAS)
else:
    beside_commit(options.areas or AREAS, options.against)
