"""The posterior of an output-error model's unknowns: that of its linearisation if it is straight, else chains."""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit._utils.labels import phrase
from tightfit.errors import InconsistentDataError, NoiseModelError
from tightfit.identification.sensor.curved import Curved
from tightfit.identification.sensor.linearised import Linearised
from tightfit.observations.patterns import residual_flags
from tightfit.posteriors.density import Density
from tightfit.posteriors.posterior import Posterior
from tightfit.sampling.draws import Sampler
from tightfit.sampling.spherical import Elliptical

#: The linearisation serves while what it leaves out is under this share of the posterior's own spread. That adds
#: about its square, 2 %, to the variance.
STRAIGHT = 0.15
PILOT_DRAWS = 32
#: New errors are drawn at this many posterior draws, over and over.
DRAWS_FOR_ERRORS = 256
#: The parameters that stand for a curved posterior are chosen among about this many draws.
TYPICAL_DRAWS = 200


class Distribution(Density):
    """The posterior of the parameters and the initial values, less `origin`.

    Args:
        linearise: gives the linear model near any unknowns, without any readings that are named.
        unknowns: a good fit.

    Raises:
        ConvergenceError: the posterior is curved, and chains do not settle on it.
    """

    def __init__(self, linearise: Callable[..., Linearised], unknowns: Floats) -> None:
        self.linear = linearise(unknowns)
        self._straight = self.linear.groups[0].posterior
        self._chains: Curved | None = None
        self._dropped = np.empty(0, int)
        rng = np.random.default_rng(0)
        if len(self.linear.groups) == 1:
            pilot = _draws(self.linear, rng)
            if self.linear.curvature(pilot) <= STRAIGHT or self._recentre(linearise, pilot.mean(axis=0), rng):
                return
        if any(group.posterior.stated.outliers for group in self.linear.groups):
            self._dropped = np.concatenate([group.rows[group.posterior.suspects()] for group in self.linear.groups])
            self.linear = linearise(unknowns, self._dropped)
        self._chains = Curved(self.linear, rng)

    def _recentre(self, linearise: Callable[..., Linearised], middle: Floats, rng: np.random.Generator) -> bool:
        """Move to the linearisation about the middle of the posterior if that is straight, and say whether it is."""
        if not self.linear.model.cost(middle) < 2 * self.linear.model.cost(self.linear.unknowns):
            return False
        moved = linearise(middle)
        try:
            is_straight = moved.curvature(_draws(moved, rng)) <= STRAIGHT
        except (InconsistentDataError, NoiseModelError):  # as a linearisation beside a curved ridge may be
            return False
        if is_straight:
            self.linear = moved
            self._straight = moved.groups[0].posterior
        return is_straight

    @property
    def origin(self) -> Floats:
        """What must be added to a draw to give the unknowns."""
        return self.linear.origin

    @property
    def is_straight(self) -> bool:
        """Whether the linear model serves."""
        return self._chains is None

    @property
    def is_log_concave(self) -> bool:
        return self.is_straight and self._straight.density.is_log_concave

    @property
    def elliptical(self) -> Elliptical | None:
        """The closed form, if there is one."""
        return self._straight.density.elliptical if self.is_straight else None

    def for_risk(self, risk: float) -> Self:
        """As `Posterior.for_risk`."""
        same = copy.copy(self)
        if self.is_straight:
            vars(same)["_straight"] = self._straight.for_risk(risk)
        return same

    def sampler(self, rng: np.random.Generator) -> Sampler:
        """A source of draws."""
        if self._chains is None:
            return self._straight.density.sampler(rng)
        return self._chains.sampler(rng)

    def typical(self, sampler: Sampler, points: Floats) -> Floats:
        if self.is_straight:
            return self._straight.density.typical(sampler, points)
        return self._most_central(sampler.parameters(points[:: 1 + len(points) // TYPICAL_DRAWS]))

    def _most_central(self, draws: Floats) -> Floats:
        """Of a curved posterior, whose mean may lie beside its ridge: the most central of the draws that fit well.

        The best fit stands for it if that is among them. `draws` and the result are less `origin`.
        """
        best = self.linear.unknowns - self.origin
        if (np.abs(best - draws.mean(axis=0)) <= draws.std(axis=0)).all():
            return best
        costs = np.array([self.linear.model.cost(self.origin + draw) for draw in draws])
        good = draws[costs <= np.median(costs)]
        distances = np.abs(good - draws.mean(axis=0)) / (draws.std(axis=0) + np.finfo(float).tiny)
        return good[distances.max(axis=1).argmin()]

    def new_errors(self, count: int, rng: np.random.Generator) -> Floats:
        """`count` standardised errors of further readings, a row for each output."""
        rows = []
        for group in self.linear.groups:
            fitted = group.posterior.density.fitted
            if self.is_straight:
                draws = _draws(self.linear, rng, DRAWS_FOR_ERRORS) - self.origin
            else:
                draws = (self.linear.unknowns - self.origin)[None]
            for unit in group.output_units:
                if fitted.likelihood.radius is None:
                    rows.append(unit * _new_errors(group.posterior, np.resize(draws, (count, draws.shape[1])), rng))
                else:  # a ball says nothing of one further error, so the residuals stand in
                    rows.append(rng.choice(fitted.residuals(draws[:1])[0], count))
        return np.array(rows)

    def notes_by_output(self, outputs: list[str]) -> list[str]:
        """What was assumed, checked or learned about the errors."""
        linear = self.linear
        notes = []
        for name, group in zip(outputs, linear.groups, strict=False):
            posterior = group.posterior
            readings = posterior.stated.readings
            fitted = readings.X @ (linear.unknowns - self.origin)
            own = [*posterior.density.notes(), *residual_flags(readings.y, fitted, group.noise)]
            if len(suspects := posterior.suspects()):
                own.append(f"The suspected outliers are {phrase(readings.labels, suspects)}.")
            notes += [f"{name}: {note}" if len(linear.groups) > 1 else note for note in own]
            if (group.output_units != 1).any():
                units = ", ".join(
                    f"{unit:.3g} for {one}" for one, unit in zip(outputs, group.output_units, strict=True)
                )
                notes.append(f"The size of the errors is in units of {units}.")
        if len(self._dropped):
            labels = linear.model.record.labels(*linear.model.places)
            notes.append(f"The suspected outliers are {phrase(labels, self._dropped)}.")
        return notes


def _draws(linear: Linearised, rng: np.random.Generator, count: int = PILOT_DRAWS) -> Floats:
    """Unknowns drawn from a linear model's posterior."""
    sampler = linear.groups[0].posterior.density.sampler(rng)
    return linear.origin + sampler.parameters(rng.permutation(sampler.draw(count).points)[:count])


def _new_errors(posterior: Posterior, params: Floats, rng: np.random.Generator) -> Floats:
    """A standardised error for each draw. Where the sources' shares differ from row to row, each has its largest."""
    total = np.zeros(len(params))
    for source in posterior.sources:
        error = source.error
        share = float((error.size / posterior.stated.likelihood.divisor).max())
        if error.is_stated:
            total += share * error.new_errors(len(params), rng, np.asarray)
        else:
            total += share * posterior.density.fitted.new_errors(error, params, rng)
    return total
