"""The errors of several outputs, each with a likelihood of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.base import ALL_ROWS, Likelihood, Linearisation, OverDraws, Rows
from tightfit.likelihoods.covariance import standard_deviations
from tightfit.likelihoods.goodness import FitResiduals, FitTest
from tightfit.solvers.squares import Squares


@dataclass(frozen=True)
class OutputErrors:
    """One output's `rows` and their likelihood. Its standardised errors are about as large as the `scale`."""

    name: str
    rows: slice
    likelihood: Likelihood
    scale: float

    def own(self, standardised: Floats) -> Floats:
        """Its part of the joint likelihood's standardised residuals, as its own likelihood has them."""
        return standardised[..., self.rows] * self.scale

    def over_draws(self, joint: OverDraws, function: Callable[[Floats], Floats]) -> Floats:
        """Applies a function to those at posterior draws."""
        return joint(lambda standardised: function(self.own(standardised)))

    def linearisation(self, joint: Linearisation) -> Linearisation:
        """Least squares on its rows alone."""
        rows = self.rows
        squares = Squares.lenient(self.own(joint.squares.X.T).T, self.own(joint.residuals))
        rounding = joint.rounding * self.scale
        seen = joint.inputs[rows], joint.readings[rows], joint.fitted[rows]
        return Linearisation(squares, squares.residuals, len(squares.y), *seen, rounding, rounding, joint.is_curve)


class JointLikelihood(Likelihood):
    """The product over the `outputs`, whose rows follow one another."""

    couples_rows = True  # no row can be judged without its output

    def __init__(self, name: str, outputs: Sequence[OutputErrors]) -> None:
        self.outputs = outputs
        parts = [output.likelihood for output in outputs]
        low, high = np.hstack([part.reach() for part in parts])
        center = np.concatenate([part.center for part in parts])
        size = np.concatenate([output.likelihood.divisor * output.scale for output in outputs])
        super().__init__(name, len(low), limits=(low, high), center=center, size=size)
        self.has_distribution = all(part.has_distribution for part in parts)
        self.is_stated = all(part.is_stated for part in parts)
        self.is_multimodal = any(part.is_multimodal for part in parts)
        self.is_tested = any(part.is_tested for part in parts)

    @property
    def sd(self) -> Floats:
        return np.concatenate([standard_deviations(output.likelihood) for output in self.outputs])

    def standardised(self, X: Floats, y: Floats) -> tuple[Floats, Floats]:
        parts = [(one.likelihood.standardised(X[one.rows], y[one.rows]), one.scale) for one in self.outputs]
        rows = np.concatenate([own_rows / scale for (own_rows, _), scale in parts])
        return rows, np.concatenate([readings / scale for (_, readings), scale in parts])

    def standardise(self, residuals: Floats, rows: Rows = ALL_ROWS) -> Floats:
        parts = [one.likelihood.standardise(residuals[..., one.rows]) / one.scale for one in self.outputs]
        return np.concatenate(parts, axis=-1)

    def learned(self, fit: Linearisation) -> "JointLikelihood":
        outputs = [replace(one, likelihood=one.likelihood.learned(one.linearisation(fit))) for one in self.outputs]
        return JointLikelihood(self.name, outputs)

    def log_density(self, standardised: Floats) -> Floats:
        return np.sum([one.likelihood.log_density(one.own(standardised)) for one in self.outputs], axis=0)

    def tests(self, residuals: FitResiduals) -> list[FitTest]:
        found = []
        for output in self.outputs:
            drawn = output.own(residuals.drawn)
            own = FitResiduals(drawn, np.arange(drawn.shape[1]), partial(_chi_square, drawn))
            found += output.likelihood.tests(own) if output.likelihood.is_tested else []
        return found

    def notes(self) -> list[str]:
        return [f"{output.name}: {note}" for output in self.outputs for note in output.likelihood.notes()]


def _chi_square(drawn: Floats) -> tuple[float, int]:
    """At a posterior draw the residuals are a sample of the errors, so no degree of freedom is spent."""
    return float(np.median((drawn**2).sum(axis=1))), drawn.shape[1]
