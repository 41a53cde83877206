"""What goes on the page for a fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tightfit.estimation.estimate import Estimate
from tightfit.reporting import digits
from tightfit.reporting.page import Page, Section, write_page
from tightfit.reporting.plots.style import Draw
from tightfit.results import summary
from tightfit.results.model import Model
from tightfit.results.solution import Solution


def _meaning(box: Estimate) -> list[str]:
    words = []
    if box.risk:
        words.append(
            f"All the parameters lie within their joint limits at once with a probability of {digits.percent(box.risk)}"
            " or more, if the model and the distribution of the errors are right."
        )
        words.append(str(box.certificate))
        if box.certificate.radius_floor > 0:
            excess = box.radius / box.certificate.radius_floor - 1
            words.append(
                f"The box is at most {digits.at_least(100 * excess, 2)} % wider than the smallest of its shape."
            )
    if np.isfinite([box.worst_case.lower, box.worst_case.upper]).any():
        words.append(
            "The guaranteed limits hold for certain if the model is right and the errors are within their limits, "
            "whatever their distribution. They allow for the computer's rounding."
        )
    else:
        words.append("No bound on the errors was stated, so there are no guaranteed limits.")
    return [*words, "Limits are rounded outward. To use the model, take the values with all their printed digits."]


def write_report(
    path: Any, model: Model, solution: Solution, notes: list[str], digest: str, figures: Mapping[str, Draw]
) -> None:
    """The result, its assumptions, its certificate, its figures, and what is needed to repeat it."""
    settings = solution.settings
    points = model.points(None, solution.params, errors=True, readings=True)
    details = {
        "Model": model.title,
        "Noise": repr(model.stated_noise),
        **settings.given,
        "Readings": f"{model.reading_count(points):,}",
        "SHA-256 of the numbers read": digest,
        "Risk, confidence": f"{settings.risk:g}, {settings.confidence:g}",
        "Scale, method, seed": f"{settings.scale}, {settings.method}, {settings.seed}",
    }
    sections = [
        Section("Result", summary.parameter_rows(model.problem, solution)),
        Section("What the limits mean", sentences=_meaning(solution.estimate)),
        Section("Assumptions and checks", sentences=notes),
        Section("Figures", figures=figures),
    ]
    write_page(path, Page(model.title, str(model.problem), sections, details, summary.as_dict(model, solution, notes)))
