"""The answers about an equation at one risk: its limits, its uncertainty, its budget and its conformity."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils import progress
from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit._utils.labels import phrase
from tightfit._utils.threads import slices
from tightfit.errors import InputError
from tightfit.estimation.bands.limits import within
from tightfit.estimation.bands.quantities import Limits, Linear
from tightfit.noise.source import Source
from tightfit.results.budget.lines import line_of
from tightfit.results.budget.sources import Contributions
from tightfit.results.budget.table import COMBINED, Budget, Contribution
from tightfit.results.conformity import Conformity
from tightfit.results.quantities.equation import Equation
from tightfit.results.quantities.ranges import guaranteed
from tightfit.results.quantities.simulation import MonteCarlo, draws_for
from tightfit.results.quantities.tangent import FirstOrder, Unknowns
from tightfit.results.quantities.variables import Calibration, Variable
from tightfit.results.solution import limits_table
from tightfit.results.status import Status, statuses

HIGHER_ORDERS = "higher orders"
#: The elements that are worked on at once have about so many leaves between them.
BLOCK_LEAVES = 2**16
#: The confidence that the draws do not understate the risk, unless a fit asks for more.
CONFIDENCE = 0.99
#: A joint question gets fewer draws if it has many elements, so as to keep within so many values.
JOINT_VALUES = 2**23
FEWEST_JOINT_DRAWS = 4000


def blocks_of(unknowns: Unknowns) -> list[slice]:
    """The elements, in parts that bound the memory."""
    return slices(unknowns.count, max(1, BLOCK_LEAVES // (len(unknowns.leaves) + 1)))


def first_order_uncertainty(equation: Equation) -> Floats:
    """By the GUM's law of propagation, which takes no draws for each element."""
    unknowns = Unknowns(equation)
    return np.sqrt(np.concatenate([unknowns.at(rows).variance for rows in blocks_of(unknowns)]))


def values_of(unknowns: Unknowns) -> Floats:
    """The equation at the estimates. It is not finite where the equation is undefined."""
    return np.concatenate([unknowns.at(rows).value for rows in blocks_of(unknowns)])


def checked_values(unknowns: Unknowns) -> Floats:
    """The same, or an error."""
    values = values_of(unknowns)
    undefined = np.flatnonzero(~np.isfinite(values))
    if len(undefined):
        where = "" if unknowns.equation.count is None else f" in {phrase(pd.RangeIndex(len(values)), undefined)}"
        raise InputError(
            f"The quantity is undefined or infinite at the values of its inputs{where}. Look for a division by zero, "
            "or a root or a logarithm of a negative number."
        )
    return values


class Evaluation:
    """Each answer is worked out when it is first needed. The `risk` is 0 if nothing has a distribution."""

    def __init__(self, unknowns: Unknowns, risk: float, seed: int) -> None:
        self.unknowns = unknowns
        self.values = checked_values(unknowns)
        self.risk = risk if unknowns.is_random.any() else 0.0
        self._asked_risk = risk
        self._seed = seed
        self._confidence = max([CONFIDENCE, *(fit.fit.solution.settings.confidence for fit in unknowns.fits.values())])

    @cached_property
    def _guaranteed(self) -> Limits:
        lower, upper = np.hstack([guaranteed(self.unknowns, rows) for rows in blocks_of(self.unknowns)])
        return lower, upper

    @cached_property
    def _drawn(self) -> Floats:
        """The probable limits, and the variance of the first order and of the higher ones."""
        risk = self._asked_risk
        simulation = MonteCarlo(self.unknowns, draws_for(self.unknowns, risk), risk, self._seed)
        moments = simulation.for_moments()
        found = np.empty((4, self.unknowns.count))
        with progress.task("Finding limits", self.unknowns.count) as advance:
            for rows, tangent in self._tangents(simulation):
                trials = simulation.trials(tangent)
                if self.risk:
                    found[:2, rows] = simulation.limits(tangent, trials, self._confidence)
                if moments is not simulation:
                    trials = moments.trials(tangent)
                found[2:, rows] = tangent.variance, moments.higher_orders(tangent, trials)
                found[3, rows][self._is_unbounded(tangent, rows)] = np.inf
                advance(tangent.count)
        return found

    def _is_unbounded(self, tangent: FirstOrder, rows: slice) -> Bools:
        """Whether finite limits on its inputs leave an element with none, which shows a pole that no sign betrays.

        A fit with a distribution is left to its draws, since most of its set may be out of all probability.
        """
        has_limits = np.isfinite(tangent.box).all(axis=(0, 2))
        if not has_limits.any() or any(fit.is_random for fit in self.unknowns.fits.values()):
            return np.zeros(tangent.count, bool)
        ranges = self.unknowns.program.enclose(*tangent.box)
        suspects = has_limits & np.isinf([ranges.lower[:, 0], ranges.upper[:, 0]]).any(axis=0)
        if suspects.any():  # the search is costly, and only ever narrows these ranges
            suspects &= np.isinf([side[rows] for side in self._guaranteed]).any(axis=0)
        return np.asarray(suspects)

    def _tangents(self, simulation: MonteCarlo) -> Iterator[tuple[slice, FirstOrder]]:
        return ((rows, self.unknowns.at(rows)) for rows in simulation.blocks())

    @property
    def uncertainties(self) -> Floats:
        """The standard uncertainty of each element."""
        return np.sqrt(self._drawn[2] + self._drawn[3])

    @property
    def may_be_undefined(self) -> Bools:
        """For each element, whether the equation has a pole or no value within the errors of its inputs."""
        return np.isinf(self._drawn[3])

    @cached_property
    def table(self) -> pd.DataFrame:
        """The five usual columns, and a status if some element is outside a calibrated range."""
        probable = within((self._drawn[0], self._drawn[1]), self._guaranteed) if self.risk else self._guaranteed
        table = limits_table(self.values, probable, self._guaranteed, None)
        outside = np.broadcast_to(self.unknowns.equation.outside, len(table))
        return table.assign(status=statuses(len(table), (Status.OUTSIDE_RANGE, outside))) if outside.any() else table

    def of_rows(self, rows: Ints) -> "Evaluation":
        """For some of the elements."""
        return Evaluation(Unknowns(self.unknowns.equation.of_rows(rows)), self._asked_risk, self._seed)

    def joint(self, count: int | None = None) -> MonteCarlo:
        """Draws of all the elements together."""
        if count is None:
            affordable = max(JOINT_VALUES // (self.unknowns.count + len(self.unknowns.leaves)), FEWEST_JOINT_DRAWS)
            count = min(draws_for(self.unknowns, self._asked_risk), affordable)
        return MonteCarlo(self.unknowns, count, self._asked_risk, self._seed, joint=True)

    def budget(self, name: str, measures: str | None) -> Budget:
        """For a single element."""
        tangent = self.unknowns.at(slice(None))
        lines = []
        for key, weights in tangent.first_order.on_fits.items():
            if tangent.combinations(key):
                lines += _fit_lines(self.unknowns.fits[key], weights, float(tangent.uncertainties[key][0]))
        lines += [_variable_line(tangent, *entry) for entry in self.unknowns.variables.values()]
        first, higher = self._drawn[2:, 0]
        if higher:
            lines.append(Contribution(HIGHER_ORDERS, "", math.sqrt(abs(higher))))
        if not math.isfinite(first + higher):
            raise InputError(
                "The quantity has no standard uncertainty, so it has no budget. It may divide by zero or be undefined "
                "within the errors of its inputs, or one of those has no variance. Its table still gives limits."
            )
        outside = bool(self.unknowns.equation.outside.any())
        budget = Budget.of(name, measures, lines, self.table.iloc[0], self.risk, outside)
        return _with_negative_share(budget, first + higher) if higher < 0 else budget

    def conformity(self, names: tuple[str, ...], lower: Any, upper: Any) -> Conformity:
        """Whether all the elements are within these tolerances."""
        return Conformity.judged(self.table, names, self.risk, (lower, upper), self._chance_within)

    @cached_property
    def _ends(self) -> tuple[MonteCarlo, Limits]:
        simulation = self.joint()
        tangent = self.unknowns.at(slice(None))
        return simulation, simulation.ends(tangent, simulation.trials(tangent))

    def _chance_within(self, rows: slice, lower: Floats, upper: Floats) -> tuple[float, float]:
        """Limits on the probability, whatever values the unknowns with no distribution have."""
        simulation, (least, most) = self._ends
        may_fail = ((least[rows] < lower[:, None]) | (most[rows] > upper[:, None])).any(axis=0)
        may_pass = ((most[rows] >= lower[:, None]) & (least[rows] <= upper[:, None])).all(axis=0)
        evidence = partial(simulation.evidence, confidence=self._confidence)
        failing, passing = (
            evidence(np.atleast_2d(event)).upper_rate(event.mean()).item() for event in (may_fail, may_pass)
        )
        return 1 - failing, passing

    def covariance(self) -> Floats:
        """That of the elements: the law of propagation's, and what the draws show of the higher orders."""
        unknowns = self.unknowns
        if not all(fit.is_random for fit in unknowns.fits.values()):
            raise InputError("A fit with Bounded errors has no distribution, so there is no covariance. Use Uniform.")
        simulation = self.joint().for_moments()
        tangent = unknowns.at(slice(None))
        on_fits, on_draws = tangent.first_order
        roots = [
            np.zeros((unknowns.count, 1)),
            *(weights @ unknowns.fits[key].root for key, weights in on_fits.items()),
        ]
        for variable, positions in unknowns.variables.values():
            numbers, columns = np.unique(tangent.numbers(positions), return_inverse=True)
            root = np.zeros((unknowns.count, len(numbers)))
            np.add.at(
                root, (np.arange(unknowns.count)[:, None], columns.reshape(len(root), -1)), on_draws[:, positions]
            )
            roots.append(root * variable.sd)
        root = np.hstack(roots)
        trials = simulation.trials(tangent)
        if not np.isfinite(self.uncertainties).all() or not np.isfinite(trials.values).all():
            raise InputError("Some of these quantities have no standard uncertainty, so there is no covariance.")
        covariance = root @ root.T
        if (is_curved := self._drawn[3] != 0).any():
            # The draws' own covariance, with its linear part replaced by the exact one, would not stay positive.
            rest = trials.values - self.values[:, None] - simulation.straight(tangent)
            covariance[np.ix_(is_curved, is_curved)] += np.cov(rest[is_curved])
        sizes = np.sqrt(np.diagonal(covariance))
        factors = np.divide(self.uncertainties, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
        return covariance * np.outer(factors, factors)


def _fit_lines(fit: Calibration, weights: Floats, uncertainty: float) -> list[Contribution]:
    """The fit's own sources, which add up to this uncertainty. Its shared errors that stay whole are variables."""
    model = fit.fit.model
    lines = []
    if uncertainty:
        with suppress(InputError):  # a model that cannot tell its sources apart has one line
            lines = Contributions(model, fit.fit.solution).of_own_part(Linear(fit.posterior, weights))
    total = math.hypot(*(line.uncertainty for line in lines))
    if not total:
        return [Contribution(model.title, "as fitted", uncertainty, degrees_of_freedom=fit.freedom)]
    factor = uncertainty / total
    return [replace(line, name=f"{model.title}: {line.name}", sensitivity=line.sensitivity * factor) for line in lines]


def _variable_line(tangent: FirstOrder, variable: Variable, positions: list[int]) -> Contribution:
    """One draw has a sensitivity with a sign. Several draws of one error add up in quadrature."""
    uncertainty = float(tangent.uncertainties[variable.key][0])
    loadings = tangent.first_order.on_draws[0, positions]
    leaves = [tangent.drawn(position) for position in positions]
    scales = {float(leaf.scale[0]) for leaf in leaves}
    estimates = {float(leaf.estimate[0]) for leaf in leaves}
    fit = variable.fit
    spare = 0
    if fit is not None:
        spare = fit.posterior.stated.readings.count - len(fit.posterior.censored_rows) - len(fit.params)
    line = line_of(Source(variable.name, variable.noise, 1), uncertainty, spare)
    size, sensitivity = uncertainty, 1.0
    if len(scales) == 1 and (scale := scales.pop()) and variable.sd:
        size = abs(scale) * variable.sd
        sensitivity = float(loadings.sum()) / scale if np.count_nonzero(loadings) == 1 else uncertainty / size
    estimate = estimates.pop() + 0.0 if len(estimates) == 1 else 0.0
    degrees = min(line.degrees_of_freedom, variable.noise.degrees_of_freedom)
    return Contribution(variable.label, line.distribution, size, sensitivity, degrees, estimate)


def _with_negative_share(budget: Budget, variance: float) -> Budget:
    """Where the equation flattens, the higher orders take some of the variance away."""
    combined = math.sqrt(variance)
    shares = budget["contribution"].to_numpy()[:-1] ** 2 / variance
    budget["share"] = [*shares[:-1], -shares[-1], 1.0]
    budget.loc[COMBINED, ["standard_uncertainty", "contribution"]] = combined
    budget.loc[COMBINED, "coverage_factor"] = budget.loc[COMBINED, "expanded_uncertainty"] / combined
    return budget
