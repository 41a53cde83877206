"""A fit as text and as plain values."""

from typing import Any

import numpy as np

from tightfit.posteriors.feasible.curve import CurveSet
from tightfit.problem import Inference
from tightfit.reporting import digits
from tightfit.reporting.columns import json_number
from tightfit.reporting.summary import Rows, Summary, limit_rows
from tightfit.results.model import Model
from tightfit.results.solution import Solution

#: Digits of its limits' width that a value is printed to, at least.
FEWEST_DIGITS = 4
#: Where no set says how many digits are enough, this many leave room for the cancellation between a curve's terms.
SAFE_DIGITS = 8


def _printed_params(problem: Inference, solution: Solution) -> list[str]:
    """The parameters, with enough digits that as printed they still agree with every reading."""
    params = solution.params
    widths = solution.estimate.upper - solution.estimate.lower
    if isinstance(problem.set, CurveSet):  # a factor in a curve matters however small it is beside its limits
        widths = np.minimum(widths, np.abs(params))

    def printed(shown: int) -> list[str]:
        pairs = zip(params, widths, strict=True)
        return [digits.nearest(value, digits.last_place(width, value, shown)) for value, width in pairs]

    confined = np.isfinite(solution.estimate.worst_case.radius) and problem.set.contains(params)
    if not confined:
        return printed(SAFE_DIGITS)
    for shown in range(FEWEST_DIGITS, digits.ALL_DIGITS + 1):
        texts = printed(shown)
        if problem.set.contains([float(text) for text in texts]):
            return texts
    return [repr(float(value)) for value in params]


def parameter_rows(problem: Inference, solution: Solution) -> Rows:
    """A header, and a row for each parameter."""
    box = solution.estimate
    worst = box.worst_case
    values = _printed_params(problem, solution)
    return limit_rows(box.names, values, box.risk, (box.lower, box.upper), (worst.lower, worst.upper))


def of(model: Model, solution: Solution, notes: list[str]) -> Summary:
    """The heading, the table and the notes."""
    sentences = list(notes)
    # The rest of the certificate is about our own draws, and readers take its confidence for the coverage probability.
    if solution.estimate.certificate.note:
        sentences.append(solution.estimate.certificate.note)
    return Summary([model.title, str(model.problem)], parameter_rows(model.problem, solution), sentences)


def as_dict(model: Model, solution: Solution, notes: list[str]) -> dict[str, Any]:
    """The same with every digit, in the types of strict JSON."""
    certificate = solution.estimate.certificate
    parameters = [
        {"name": name} | {column: json_number(value) for column, value in row.items()}
        for name, row in solution.parameters().iterrows()
    ]
    return {
        "risk": solution.risk,
        "parameters": parameters,
        "model": model.title,
        "noise": repr(model.noise),
        "certificate": vars(certificate) | {"radius_floor": json_number(certificate.radius_floor)},
        "notes": notes,
    }
