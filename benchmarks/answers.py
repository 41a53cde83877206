"""Record the answers to many small cases before a change, and list those that have moved after it.

Guaranteed limits must agree to rounding, or for a curve to the precision of its search. Any other number must agree to
its Monte Carlo error, which is measured by answering with several seeds. So must the few guaranteed limits that start
from the estimate, as a budget's does. The cases are in `answer_cases.py`.
"""

import argparse
import json
import re
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tightfit as tf
from benchmarks.answer_cases import CASES

SEEDS = 8
#: In standard errors. A case is answered with further seeds while some number is further off than DOUBT. A number has
#: moved if it is further off than PROOF after all of them, which chance does to one in 30,000 (Student, 14 degrees).
DOUBT = 3
PROOF = 6
#: As shares of a width: the moves that never count.
ROUNDING = 1e-7
SEARCH = 0.004  # a curve's guaranteed limits are this near to points that fit
CONVERGENCE = 0.001  # an iterated fit may stop elsewhere, and this changes no coverage

GUARANTEED = {"worst_lower", "worst_upper", "worst_radius", "guaranteed_limit"}
PROBABLE = {"value", "lower", "upper", "accept_lower", "accept_upper"}
SPREADS = {"width", "radius", "worst_radius", "sd", "standard_uncertainty", "expanded_uncertainty", "guaranteed_limit"}
#: The sign of a move that makes the answer claim less.
WIDER = {"lower": -1, "worst_lower": -1, "upper": 1, "worst_upper": 1} | dict.fromkeys(SPREADS, 1)
#: Columns that have no unit, so that their moves are taken as they are.
PURE_NUMBERS = {"share", "probability", "correlation"}

#: The question whose outcome is that of the fit itself, and which holds the mean width of all the case's limits.
WHOLE_CASE = "case"
OUTCOME = " | outcome"


class Move(NamedTuple):
    """An answer that differs. `share` is the move over the width, and is infinite if the two are not both numbers."""

    case: str
    question: str
    cell: str
    old: float | str
    new: float | str
    share: float

    def __str__(self):
        row, column = self.cell.rsplit(" | ", 1)
        old, new = (answer if isinstance(answer, str) else f"{answer:.9g}" for answer in (self.old, self.new))
        line = f"{self.case}: {self.question}[{row}] {column}: {old} -> {new}"
        if np.isfinite(self.share):
            line += f", {100 * self.share:.3g} %"
        if column in WIDER and _is_number(self.old) and _is_number(self.new):
            line += " wider" if (self.new - self.old) * WIDER[column] > 0 else " TIGHTER"
        return line


def answer(case, seed):
    """One run: for each question, each cell's answer and the width that its moves are measured by."""
    try:
        questions = case.questions(seed)
    except Exception as error:
        return {WHOLE_CASE: _refusal(error)}
    run = {}
    for name, ask in questions.items():
        try:
            run[name] = _cells(ask())
        except Exception as error:
            run[name] = _refusal(error)
    widths = [cells[" | width"][0] for cells in run.values() if " | width" in cells]
    return run | {WHOLE_CASE: {OUTCOME: ("answered", 1)} | _mean_width(widths)}


def _refusal(error):
    if not isinstance(error, tf.TightfitError):
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
    return {OUTCOME: (type(error).__name__, 1)}


def _cells(table):
    cells = {OUTCOME: ("answered", 1)}
    for label, row in zip(table.index, table.to_dict("records"), strict=True):
        for column, found in row.items():
            kept = found if isinstance(found, str) else float(found)
            cells[f"{label} | {column}"] = (kept, _width(row, column))
    if "lower" in table:
        cells |= _mean_width(table["upper"] - table["lower"])
    return cells


def _mean_width(widths):
    """The geometric mean has less Monte Carlo error than any one limit, so it shows a smaller change."""
    usable = [width for width in widths if 0 < width < np.inf]
    if not usable:
        return {}
    mean = float(np.exp(np.mean(np.log(usable))))
    return {" | width": (mean, mean)}


def _width(row, column):
    """The first of these that is finite and positive: the cell's own interval, the row's, the number itself, and 1."""
    if column in PURE_NUMBERS or isinstance(row[column], str):
        return 1
    widths = []
    if column in GUARANTEED and "worst_lower" in row:
        widths.append(row["worst_upper"] - row["worst_lower"])
    if column in GUARANTEED | PROBABLE and "lower" in row:
        widths.append(row["upper"] - row["lower"])
    if column == "mean":
        widths.append(4 * row["sd"])
    return next(float(width) for width in [*widths, abs(row[column]), 1] if 0 < width < np.inf)


def moves(name, old, new, *, is_searched=False, standard_errors=PROOF):
    """How the runs `new` of a case differ from the runs `old`. Where an outcome differs, only that is given."""
    found = []
    for question in dict.fromkeys([WHOLE_CASE, *old[0], *new[0]]):
        before, after = ([run.get(question, {}) for run in runs] for runs in (old, new))
        for cell in dict.fromkeys([OUTCOME, *before[0], *after[0]]):
            is_guaranteed = cell.rsplit(" | ", 1)[1] in GUARANTEED
            change = _change(
                [cells.get(cell, ("absent", 1)) for cells in before],
                [cells.get(cell, ("absent", 1)) for cells in after],
                least=(SEARCH if is_searched else ROUNDING) if is_guaranteed else CONVERGENCE,
                standard_errors=standard_errors,
            )
            if change is None:
                continue
            found.append(Move(name, question, cell, *change))
            if cell == OUTCOME and question == WHOLE_CASE:
                return found
            if cell == OUTCOME:
                break
    return found


def _change(before, after, least, standard_errors):
    """The old answer, the new one and the move as a share of the width; or None, if they agree."""
    old, widths = zip(*before, strict=True)
    new = [found for found, _ in after]
    if list(map(repr, new)) == list(map(repr, old[: len(new)])):
        return None
    if not all(_is_number(found) and np.isfinite(found) for found in [*old, *new]):
        known = set(map(_state, old))
        return next(((old[0], found, np.inf) for found in new if _state(found) not in known), None)
    if len(set(old)) == 1:  # it did not depend on the draws, so it has no Monte Carlo error to plead
        standard_errors = 0
    old_variance = np.var(old, ddof=1)
    new_variance = np.var(new, ddof=1) if len(new) == len(old) else old_variance
    standard_error = np.sqrt(old_variance / len(old) + new_variance / len(new))
    distance, width = abs(np.mean(new) - np.mean(old)), np.mean(widths)
    if distance <= least * width + standard_errors * standard_error:
        return None
    return np.mean(old), np.mean(new), distance / width


def _is_number(found):
    return not isinstance(found, str) and not np.isnan(found)


def _state(found):
    return "finite" if _is_number(found) and np.isfinite(found) else str(found)


def record(case):
    """The runs of a case, one for each seed."""
    return [answer(case, seed) for seed in range(SEEDS)]


def compare(name, case, old):
    """The moves of a case. It takes further seeds only while they could settle a doubt."""
    new = []
    for seed in range(len(old)):
        new.append(answer(case, seed))
        doubts = moves(name, old, new, is_searched=case.is_searched, standard_errors=DOUBT)
        if not any(np.isfinite(move.share) for move in doubts):
            break
    return moves(name, old, new, is_searched=case.is_searched)


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.answers", description=__doc__)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("file", type=Path, help="the answers, as JSON; recording keeps its other cases")
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression, to choose cases by name")
    options = parser.parse_args(arguments)
    cases = {name: case for name, case in CASES.items() if re.search(options.pattern, name)}
    if not cases:
        parser.error(f"no case matches {options.pattern!r}")
    kept = json.loads(options.file.read_text(encoding="utf-8")) if options.file.exists() else {}

    if options.action == "record":
        kept |= {name: record(case) for name, case in cases.items()}
        options.file.write_text(json.dumps(kept), encoding="utf-8")
        print(f"Recorded {len(cases)} cases in {time.process_time():.0f} s.")
        return 0

    if missing := [name for name in cases if name not in kept]:
        parser.error(f"{options.file} has no answers for {len(missing)} of the cases, such as {missing[0]!r}")
    moved = [move for name, case in cases.items() for move in compare(name, case, kept[name])]
    for move in sorted(moved, key=lambda move: -move.share):
        print(move)
    changed = {move.case for move in moved}
    print(f"{len(moved)} answers moved, in {len(changed)} of {len(cases)} cases. It took {time.process_time():.0f} s.")
    return 1 if moved else 0


if __name__ == "__main__":
    sys.exit(main())
