"""What an assessor checks a result by: the parameters' uncertainties and correlations, and the tests of fit."""

import numpy as np

from tightfit._utils.arrays import safe_lengths
from tightfit.estimation.estimate import Estimate
from tightfit.reporting import digits
from tightfit.reporting.page import Section
from tightfit.results.model import Model
from tightfit.results.report.cover import Cover
from tightfit.results.solution import Solution

#: A larger matrix of correlations does not fit across a page.
MAX_CORRELATED = 10
#: Correlations are given to three decimals where they are near ±1 (JCGM 100:2008, 7.2.6).
CORRELATION_PLACE = -3
#: Significant digits of a standard uncertainty or of a statistic of the residuals.
STATISTIC_DIGITS = 3


def correlation_section(solution: Solution, labels: list[str]) -> Section:
    """Each parameter's standard uncertainty, and the lower triangle of their correlations."""
    heading = "Standard uncertainties and correlations"
    if not solution.risk:
        return Section(heading)
    names = solution.estimate.names
    _, root = solution.bands.moments()
    deviations = safe_lengths(root)
    if not np.isfinite(deviations).all():  # with two spare readings or fewer, a t distribution has no variance
        return Section(heading)
    rows = [["", "standard uncertainty"]]
    for label, deviation in zip(labels, deviations, strict=True):
        rows.append([label, digits.at_least(deviation, STATISTIC_DIGITS)])
    if not 1 < len(names) <= MAX_CORRELATED:
        return Section("Standard uncertainties", rows)
    directions = root / np.where(deviations > 0, deviations, 1.0)[:, None]
    correlations = directions @ directions.T
    rows[0] += names[:-1]
    for j, row in enumerate(rows[1:]):
        row += [
            digits.nearest(value, CORRELATION_PLACE) if k < j else "" for k, value in enumerate(correlations[j, :-1])
        ]
    return Section(heading, rows, ["The further columns are correlation coefficients."])


def tests_section(model: Model, solution: Solution, notes: list[str], cover: Cover) -> Section:
    """The assumptions with their tests, and the size of the residuals."""
    residuals = model.fitted_residuals(solution.params)
    count = max(model.reading_count(model.points(None, solution.params)), len(residuals))
    facts = {"Readings": f"{count:,}", "Parameters": f"{len(solution.params):,}"}
    if count == len(residuals):  # the rows that a reduced record keeps are no fair sample
        spread = safe_lengths(residuals[None])[0] / count**0.5
        for caption, value in (("Root mean square residual", spread), ("Largest residual", np.abs(residuals).max())):
            facts[cover.label(caption, model.response)] = digits.at_least(value, STATISTIC_DIGITS)
    return Section("Assumptions and tests of fit", sentences=notes, facts=facts)


def sampling_facts(box: Estimate) -> dict[str, str]:
    """How well the computation itself knows the joint limits. Readers take this for the coverage probability."""
    if not box.risk:
        return {}
    words = [str(box.certificate)]
    if box.certificate.confidence < 1:
        words.append("That confidence is in the random draws alone, and is not the coverage probability.")
    if box.certificate.radius_floor > 0:
        excess = 100 * (box.radius / box.certificate.radius_floor - 1)
        words.append(f"The box is at most {digits.at_least(excess, 2)} % wider than the smallest of its shape.")
    return {"Numerical accuracy": " ".join(words)}
