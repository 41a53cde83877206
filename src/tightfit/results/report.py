"""What goes on the page for a fit."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from tightfit.reporting import digits
from tightfit.reporting.page import Page, fingerprint, write_page

if TYPE_CHECKING:
    from tightfit.results.fit import Fit


def _meaning(fit: "Fit") -> list[str]:
    box, words = fit.estimate, []
    if box.risk:
        words.append(
            f"All the parameters lie within their joint limits at once with a probability of {digits.percent(box.risk)}"
            " or more, if the model and the law of the errors are right."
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
            "whatever their law. They allow for the computer's rounding."
        )
    else:
        words.append("No bound on the errors was stated, so there are no guaranteed limits.")
    return [*words, "Limits are rounded outward. To use the model, take the values with all their printed digits."]


def write_report(fit: "Fit", path: Any) -> None:
    """The result, its assumptions, its certificate, its pictures, and what is needed to repeat it."""
    settings, points = fit._settings, fit._points(None, errors=True, readings=True)
    data = [points.readings, *points.noise.limits(len(points.index)), points.frame]
    repeat = {
        "Model": fit._model,
        "Noise": repr(getattr(fit, "_stated", fit.problem.noise)),
        **settings.given,
        "Readings": f"{len(points.index):,}",
        "SHA-256 of the numbers read": fingerprint(data),
        "Risk, confidence": f"{settings.risk:g}, {settings.confidence:g}",
        "Scale, method, seed": f"{settings.scale}, {settings.method}, {settings.seed}",
    }
    sections = {"What the limits mean": _meaning(fit), "Assumptions and checks": fit._notes()}
    record = json.dumps(fit.to_dict(), indent=1, ensure_ascii=False)
    write_page(path, Page(fit._model, str(fit.problem), fit._rows(), sections, fit._pictures(), repeat, record))
