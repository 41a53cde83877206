"""The errors of several outputs, each with a likelihood of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import cast

import numpy as np

from tightfit._utils.arrays import SQUARED_WIDTH_OVER_VARIANCE, TINY, Floats, Ints, blocks_of
from tightfit._utils.labels import naming
from tightfit.likelihoods.base import ALL_ROWS, Likelihood, Linearisation, OverDraws, Rows
from tightfit.likelihoods.covariance import standard_deviations
from tightfit.likelihoods.goodness import FitResiduals, FitTest
from tightfit.likelihoods.learned.grid import grid_steps
from tightfit.solvers.squares import Squares


@dataclass(frozen=True)
class OutputErrors:
    """One output's `rows` and their likelihood. Its standardised errors are about as large as the `scale`.

    If its errors may be correlated with those of other outputs, `places` are the rows of the table that it was read in.
    """

    name: str
    rows: slice
    likelihood: Likelihood
    scale: float
    places: Ints | None = None

    def own(self, standardised: Floats) -> Floats:
        """Its part of the joint likelihood's standardised residuals, as its own likelihood has them."""
        return standardised[..., self.rows] * self.scale

    def over_draws(self, joint: OverDraws, function: Callable[[Floats], Floats]) -> Floats:
        """Applies a function to those at posterior draws."""
        return joint(lambda standardised: function(self.own(standardised)))

    def linearisation(self, joint: Linearisation, rows: slice) -> Linearisation:
        """Least squares on its `rows` of that one alone."""
        squares = Squares.lenient(joint.squares.X[rows] * self.scale, joint.residuals[rows] * self.scale)
        rounding = joint.rounding * self.scale
        seen = joint.inputs[rows], joint.readings[rows], joint.fitted[rows]
        return Linearisation(squares, squares.residuals, len(squares.y), *seen, rounding, rounding, joint.is_curve)


class JointLikelihood(Likelihood):
    """The product over the `outputs`, whose rows follow one another."""

    couples_rows = True  # no row can be judged without its output
    #: What has been learned of the correlation between the outputs, if a table's rows pair them.
    correlation: "OutputCorrelation | None" = None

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
        self.has_tails = all(part.has_tails for part in parts)
        self.wild = np.concatenate([one.rows.start + one.likelihood.wild for one in outputs])

    @property
    def by_output(self) -> list[Likelihood]:
        return [output.likelihood for output in self.outputs]

    def with_parts(self, parts: Sequence[Likelihood]) -> "JointLikelihood":
        """With another likelihood for each output."""
        outputs = [replace(one, likelihood=part) for one, part in zip(self.outputs, parts, strict=True)]
        return JointLikelihood(self.name, outputs)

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
        counts = [one.likelihood.count - len(one.likelihood.censored) for one in self.outputs]
        fits = [one.linearisation(fit, rows) for one, rows in zip(self.outputs, blocks_of(counts), strict=True)]
        parts = []
        for output, own in zip(self.outputs, fits, strict=True):
            with naming(output.name):
                parts.append(output.likelihood.learned(own))
        learned = self.with_parts(parts)
        if any(one.places is not None for one in self.outputs):
            learned.correlation = OutputCorrelation(learned.outputs, fits)
            learned.between_outputs = learned.correlation.cautious
        return learned

    def new_errors(self, count: int, rng: np.random.Generator, over_draws: OverDraws) -> Floats:
        """Only their size counts, which the scales give. Each output's own likelihood has the shape."""
        return rng.standard_normal(count)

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


class OutputCorrelation:
    """That of the outputs' errors in one row of a table, from the residuals of each output's own fit.

    Attributes:
        estimate: a row and a column for each output.
        cautious: the same, with whatever the residuals leave in doubt decided for the wider limits.
        rows, sizes: for each output, the rows that it was learned from, and the size of their standardised errors.
        lengths: for each output, that of its own fit's residuals, as its own likelihood standardises them.
        freedom: the fewest degrees of freedom of any output.
    """

    def __init__(self, outputs: Sequence[OutputErrors], fits: Sequence[Linearisation]) -> None:
        self.outputs = outputs
        self.paired = [k for k, output in enumerate(outputs) if output.places is not None]
        self.rows: list[Ints] = []
        self.sizes = np.ones(len(outputs))
        self.lengths = np.zeros(len(outputs))
        self._length = 1 + max(int(one.places.max()) for one in outputs if one.places is not None)
        bases, residuals, is_read, freedoms, roundings = [], [], [], [], []
        for k, (output, fit) in enumerate(zip(outputs, fits, strict=True)):
            errors = output.likelihood
            self.rows.append(np.delete(np.arange(errors.count), np.r_[errors.censored, errors.wild]))
            if output.places is None:
                continue
            squares = Squares.lenient(*(np.delete(part, errors.wild, axis=0) for part in (fit.basis, fit.residuals)))
            freedoms.append(max(len(squares.y) - squares.rank, 1))
            self.lengths[k] = max(squares.length, fit.rounding)
            self.sizes[k] = self.lengths[k] / freedoms[-1] ** 0.5 / output.scale
            roundings.append(_rounding_share(fit, errors, self.sizes[k] * output.scale))
            bases.append(self.in_table(k, squares.basis))
            residuals.append(self.in_table(k, squares.residuals / self.lengths[k]))
            is_read.append(self.in_table(k, np.ones(len(squares.y))))
        self.freedom = min(freedoms)

        # Gaps, and terms that differ between two outputs, shrink the correlation of their residuals by this factor
        # (Zellner and Huang, 1962). What is seen may narrow a limit, and only what is corrected for it may widen one.
        parts = list(zip(bases, is_read, strict=True))
        shrinking = np.array([[_shared_freedom(*one, *other) for one in parts] for other in parts])
        shrinking /= np.sqrt(np.outer(freedoms, freedoms))
        seen = np.inner(residuals, residuals)
        np.fill_diagonal(seen, 1.0)
        corrected = (seen / np.maximum(shrinking, 1 / self._length)).clip(-1, 1)
        variances, axes = np.linalg.eigh(seen)
        if any(outputs[k].likelihood.learns_shape for k in self.paired):
            # What the outputs have in common may hide a drift of their difference, which no number of rows reduces.
            variances = np.maximum(variances, np.minimum(variances * readings_as_one(axes.T @ residuals), 1.0))
        # Outputs that show the same digits may still differ by their rounding.
        variances = np.maximum(variances, np.array(roundings) @ axes**2)
        variances = np.maximum(variances, np.einsum("ji,jk,ki->i", axes, corrected, axes)).clip(0)

        self.estimate, self.cautious = np.eye(len(outputs)), np.eye(len(outputs))
        self.estimate[np.ix_(self.paired, self.paired)] = corrected
        self.cautious[np.ix_(self.paired, self.paired)] = (axes * variances) @ axes.T

    def sized(self, standardised: Floats) -> list[Floats]:
        """For each output, its `rows` of the joint likelihood's, in units of its errors."""
        outputs = zip(self.outputs, self.rows, self.sizes, strict=True)
        return [standardised[output.rows][rows] / size for output, rows, size in outputs]

    def in_table(self, output: int, values: Floats) -> Floats:
        """Values for an output's `rows`, at their places in the table. The gaps are 0."""
        placed = np.zeros((self._length, *values.shape[1:]))
        placed[cast(Ints, self.outputs[output].places)[self.rows[output]]] = values
        return placed

    def notes(self) -> list[str]:
        """For a summary."""
        pairs = [
            f"{self.estimate[j, k]:.2f} between {self.outputs[j].name} and {self.outputs[k].name}"
            for j, k in combinations(self.paired, 2)
        ]
        if not pairs:
            return []
        return [f"The limits allow for the correlation of the errors in a row, which is about {', '.join(pairs)}."]


def _rounding_share(fit: Linearisation, errors: Likelihood, size: float) -> float:
    """How much of the variance of standardised errors of this size is due to the steps that the readings show."""
    sizes = np.delete(errors.divisor, errors.censored)
    steps = grid_steps(fit.readings, fit.residuals * sizes, None)
    return 0.0 if steps is None else min(float(np.mean((steps / sizes / size) ** 2)) / SQUARED_WIDTH_OVER_VARIANCE, 1.0)


def _shared_freedom(basis: Floats, is_read: Floats, other_basis: Floats, other_is_read: Floats) -> float:
    """The trace of the product of two fits' projections onto their residuals."""
    leverages = (basis**2).sum(axis=1) + (other_basis**2).sum(axis=1)
    return float((is_read * other_is_read) @ (1 - leverages) + np.sum((basis.T @ other_basis) ** 2))


def readings_as_one(residuals: Floats) -> Floats:
    """How many of each row are worth one independent reading, by the correlation of each with the next."""
    sums = residuals[..., 1:] + residuals[..., :-1]
    return np.sum(sums**2, axis=-1) / (np.sum(np.diff(residuals) ** 2, axis=-1) + TINY)


def _chi_square(drawn: Floats) -> tuple[float, int]:
    """At a posterior draw the residuals are a sample of the errors, so no degree of freedom is spent."""
    return float(np.median((drawn**2).sum(axis=1))), drawn.shape[1]
