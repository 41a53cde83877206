"""Probable limits: the propagation of distributions by Monte Carlo (JCGM 101), with limits that the draws certify."""

from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.threads import slices
from tightfit.errors import InputError
from tightfit.estimation.bands.drawn import BLOCK_NUMBERS, FEWEST_DRAWS, central_limits
from tightfit.estimation.bands.limits import SMALLEST_RISK
from tightfit.estimation.bands.quantities import Limits
from tightfit.estimation.certify.evidence import RiskBound
from tightfit.expressions.graph import Schedule, Step
from tightfit.expressions.operations import OPERATIONS
from tightfit.results.quantities.curves import InvertedCurve
from tightfit.results.quantities.equation import Combination, Drawn, Known, Secant
from tightfit.results.quantities.poles import divisors
from tightfit.results.quantities.ranges import remainder, support
from tightfit.results.quantities.tangent import FirstOrder, Unknowns
from tightfit.results.quantities.variables import OwnDraws, gated
from tightfit.results.table_model import TableModel
from tightfit.sampling.draws import CHAINS

#: For up to so many elements, so many draws lie outside the limits. The allowance for chance widens the limits by
#: about 0.7 %, 1.6 % and 3.6 %.
TAIL_DRAWS = ((10, 5000), (1000, 1000), (np.inf, 200))
#: The draws of all the unknowns have at most so many numbers.
MOST_NUMBERS = 2**24
#: Higher orders under this share of the variance are only the rounding of a linear equation.
LINEAR = 1e-10
#: Those that would take less than this share off it are left out, since a budget would print them as 0.
UNSEEN = 5e-4


def draws_for(unknowns: Unknowns, risk: float) -> int:
    """How many draws the limits of each element get."""
    if risk < SMALLEST_RISK:
        raise InputError(f"The smallest risk for a quantity is {SMALLEST_RISK:g}, since its limits come from draws.")
    wanted = next(tail for most, tail in TAIL_DRAWS if unknowns.count <= most) / risk
    width = len(unknowns.leaves) + sum(len(fit.params) for fit in unknowns.fits.values())
    affordable = max(MOST_NUMBERS / max(width, 1), TAIL_DRAWS[-1][1] / risk)
    if any(fit.is_random and not fit.posterior.density.elliptical for fit in unknowns.fits.values()):
        affordable = min(affordable, max(FEWEST_DRAWS, TAIL_DRAWS[1][1] / risk))  # as many as a fit's own limits get
    return int(min(wanted, affordable))


class Trials(NamedTuple):
    """Some elements (down) at each draw (across).

    Attributes:
        values: those of the equation.
        leaves: those of each leaf, which have only the axes that they depend on.
        has_pole: for each element, whether a divisor takes both signs, so that the variance is infinite.
    """

    values: Floats
    leaves: list[Floats]
    has_pole: np.ndarray


class MonteCarlo:
    """Draws of all the unknowns of an equation.

    Limits for each element on its own can use the same draws for the errors of different elements. If the draws are to
    be `joint`, each error gets its own. If they are to be `normal`, see `for_moments`.
    """

    def __init__(
        self, unknowns: Unknowns, count: int, risk: float, seed: int, *, joint: bool = False, normal: bool = False
    ) -> None:
        self.unknowns = unknowns
        self.count = -(-count // CHAINS) * CHAINS
        self.risk = risk
        self._seed = seed
        self._joint = joint
        self._normal = {key for key, fit in unknowns.fits.items() if normal and np.isfinite(fit.freedom)}
        root = unknowns.equation.choosing(within=0).root
        self._schedule = Schedule([root, *divisors(root)])
        self._own: dict[str, OwnDraws] = {}
        for k, (key, fit) in enumerate(unknowns.fits.items()):
            if fit.is_random:
                self._own[key] = fit.drawn(self.count, risk, (seed, k))
            if key in self._normal:
                draws = np.random.default_rng([seed, k, 1]).standard_normal((self.count, fit.root.shape[1]))
                self._own[key] = self._own[key]._replace(params=fit.params + draws @ fit.root.T)
        self._numbers: dict[str, Ints] = {}
        if joint:
            whole = unknowns.at(slice(None))
            self._numbers = {key: np.unique(whole.numbers(own)) for key, (_, own) in unknowns.variables.items()}
            if sum(map(len, self._numbers.values())) * self.count > 4 * MOST_NUMBERS:
                raise InputError("That would take too many draws at once. Ask for fewer draws, or fewer elements.")

    def for_moments(self) -> "MonteCarlo":
        """With normal distributions in place of the fits' Student ones, as a standard uncertainty has it in the GUM.

        Student's tails reach any pole, such as a slope of zero, so that a few draws would decide a variance.
        """
        if not any(np.isfinite(fit.freedom) for fit in self.unknowns.fits.values()):
            return self
        return MonteCarlo(self.unknowns, self.count, self.risk, self._seed, joint=self._joint, normal=True)

    @cached_property
    def _tables(self) -> dict[str, Floats]:
        return self._new_tables(np.random.Generator(np.random.SFC64(self._seed)))

    @cached_property
    def _steady_tables(self) -> dict[str, Floats]:
        """Further draws, for what repeated readings have in common."""
        return self._new_tables(np.random.default_rng(self._seed))

    def _new_tables(self, rng: np.random.Generator) -> dict[str, Floats]:
        """For each variable, a row of draws for each of its leaves, or if they are joint, for each of its numbers."""
        tables = {}
        for key, (variable, positions) in self.unknowns.variables.items():
            rows = len(self._numbers.get(key, positions))
            if variable.fit is None:
                tables[key] = variable.draw(rows * self.count, rng).reshape(rows, self.count)
                continue
            if variable.fit.key in self._normal:
                tables[key] = variable.sd * rng.standard_normal((rows, self.count))
                continue
            fit = variable.fit  # of several outputs, which have one key, it is the one that has this error
            seeds = rng.integers(2**62, size=rows)
            tables[key] = np.array([fit.learned_errors(variable, self._own[fit.key], int(seed)) for seed in seeds])
        return tables

    def _draws(self, tangent: FirstOrder, position: int) -> Floats:
        own = self._looked_up(self._tables, tangent, position)
        if tangent.repeats is None or not tangent.repeats.steady[:, position].any():
            return own
        first, steady = (table[:, position, None] for table in tangent.repeats)
        common = sum((first == k) * self._looked_up(self._steady_tables, tangent, k) for k in np.unique(first))
        return np.sqrt(steady) * common + np.sqrt(1 - steady) * own

    def _looked_up(self, tables: dict[str, Floats], tangent: FirstOrder, position: int) -> Floats:
        leaf = tangent.drawn(position)
        if self._numbers:
            rows = np.searchsorted(self._numbers[leaf.owner], leaf.numbers)
        else:
            rows = np.searchsorted(self.unknowns.variables[leaf.owner][1], tangent.first_alike[:, position])
        table = tables[leaf.owner]
        return table[rows] if np.ptp(rows) else table[rows[0], None]

    @cached_property
    def _params(self) -> dict[str, tuple[Floats, Floats]]:
        """For each fit, its parameters at each draw; and the same if the shared errors moved them in straight lines."""
        first = self.unknowns.at(slice(0, 1))
        found = {}
        for key, fit in self.unknowns.fits.items():
            is_drawn = fit.is_random and key not in self.unknowns.stood_in
            params = straight = self._own[key].params if is_drawn else fit.params[None]
            moves = self.unknowns.moves[key]
            if moves:
                draws = np.vstack([self._draws(first, position) for _, own in moves for position in own])
                steps = (np.hstack([move.matrix for move, _ in moves]) @ draws).T
                straight = params + steps
                moved = fit.posterior.density.unlinearised.moved(params, steps) if is_drawn else straight
                params = fit.posterior.set.clipped(moved)
            found[key] = params, straight
        return found

    def blocks(self) -> list[slice]:
        """Parts of the elements, whose draws stay in the processor's cache."""
        return slices(self.unknowns.count, max(1, BLOCK_NUMBERS // self.count))

    def trials(self, tangent: FirstOrder) -> Trials:
        """The equation at every draw."""
        params = {key: both[0] for key, both in self._params.items()}
        found = self._evaluated(tangent, params, drawn=True)
        return found._replace(values=np.broadcast_to(found.values, (tangent.count, self.count)))

    def _evaluated(self, tangent: FirstOrder, params: dict[str, Floats], *, drawn: bool) -> Trials:
        leaves = []
        for position, leaf in enumerate(tangent.leaves):
            if isinstance(leaf, Combination):
                leaves.append(leaf.at(params[leaf.owner]))
            else:
                leaves.append(
                    self._draws(tangent, position) if drawn and isinstance(leaf, Drawn) else leaf.value[:, None]
                )
        positions = {name: position for position, name in enumerate(self.unknowns.names)}

        def value_of(step: Step) -> Floats | int:
            if step.operation != "name":
                return np.full((1, 1), float(step.leaf or 0))
            position = positions[str(step.leaf)]
            return position if isinstance(tangent.leaves[position], Secant) else leaves[position]

        def operate(operation: str, *operands: Floats) -> Floats:
            if operation == "secant":
                position = int(operands[1])
                secant = tangent.leaves[position]
                assert isinstance(secant, Secant)
                model = cast(TableModel, secant.fit.fit.model)
                curve = InvertedCurve(model, secant.fit.params, secant.sought or model.inputs[0], secant.given)
                leaves[position] = curve.secants(secant.inputs, secant.value, operands[0], params[secant.fit.key])
                return leaves[position]
            return OPERATIONS[operation].values(*operands)

        with np.errstate(all="ignore"):
            values, *factors = cast(list[Floats], self._schedule.run(value_of, operate))
        has_pole = np.zeros(tangent.count, bool)
        for factor in factors:
            has_pole |= (factor.min(axis=1) <= 0) & (factor.max(axis=1) >= 0)
        return Trials(values, leaves, has_pole)

    def straight(self, tangent: FirstOrder) -> Floats:
        """How far the tangent is from the equation's value at every draw."""
        total = np.zeros((tangent.count, self.count))
        for position, leaf in enumerate(tangent.leaves):
            slopes = tangent.slopes[:, position, None]
            if isinstance(leaf, Known) or not slopes.any():
                continue
            if isinstance(leaf, Combination):
                total += slopes * (leaf.target @ (self._params[leaf.owner][1] - leaf.fit.params).T)
            else:
                total += slopes * self._draws(tangent, position)
        return total

    def higher_orders(self, tangent: FirstOrder, trials: Trials) -> Floats:
        """What the variance has beyond the first order. The tangent's own draws take most of the chance out of it."""
        first = tangent.variance
        with np.errstate(all="ignore"):
            whole = (trials.values - tangent.value[:, None]).var(axis=1)
            straight = self.straight(tangent).var(axis=1)
            beyond = np.where(whole >= straight, whole - straight, first * (whole / straight - 1))
            rounding = LINEAR * first + 8 * np.spacing(np.abs(tangent.value)) * np.sqrt(first)
        beyond[(-UNSEEN * first - rounding <= beyond) & (beyond <= rounding)] = 0.0
        return np.where(np.isinf(first), 0.0, np.where(np.isfinite(beyond) & ~trials.has_pole, beyond, np.inf))

    def ends(self, tangent: FirstOrder, trials: Trials) -> Limits:
        """At every draw, limits on the equation while the unknowns with no distribution range over their sets."""
        is_limited = self.unknowns.is_limited
        lower = upper = trials.values
        if is_limited.any():
            lower, upper = np.array(
                [self._widened(tangent, trials, row, is_limited) for row in range(tangent.count)]
            ).swapaxes(0, 1)
        is_undefined = np.isnan(lower)
        if not is_undefined.any():
            return lower, upper
        return np.where(is_undefined, -np.inf, lower), np.where(is_undefined, np.inf, upper)

    def _widened(self, whole: FirstOrder, trials: Trials, row: int, is_limited: np.ndarray) -> Limits:
        """By the mean value theorem, as in `ranges`. The random leaves are at their draws, and those alone."""
        tangent = FirstOrder(self.unknowns, [leaf.of_rows(slice(row, row + 1)) for leaf in whole.leaves], 1)
        program = self.unknowns.program
        draws = [np.broadcast_to(leaf[min(row, len(leaf) - 1)], self.count) for leaf in trials.leaves]
        center = np.where(is_limited, tangent.point, np.column_stack(draws))
        is_drawn = np.isfinite(center).all(axis=1)
        center[~is_drawn] = tangent.point
        box = np.where(is_limited, tangent.box, center)
        ranges = program.enclose(*box)
        reach = np.where(is_limited, np.abs(tangent.box - tangent.point).max(axis=0), 0.0)
        level = program.values(center.T)[:, 0]
        slopes = tangent.slopes * is_limited
        steepest = remainder(ranges, np.zeros(slopes.shape), reach).sum(axis=1)
        rest = remainder(ranges, slopes, reach).sum(axis=1)
        offset = gated(slopes, tangent.point).sum()
        fall = np.minimum(support(tangent, -slopes, tangent.box) + offset + rest, steepest)
        rise = np.minimum(support(tangent, slopes, tangent.box) - offset + rest, steepest)
        lower = np.fmax(ranges.lower[:, 0], level - fall)
        upper = np.fmin(ranges.upper[:, 0], level + rise)
        return np.where(is_drawn, lower, np.nan), upper

    def evidence(self, events: np.ndarray, confidence: float) -> RiskBound:
        """What the draws can prove about each row of events."""
        if all(own.sampler.independent for own in self._own.values()):
            return RiskBound(self.count, self.count, confidence)
        by_chain = events.reshape(len(events), CHAINS, -1).sum(axis=2)
        return RiskBound.of_chains(by_chain, np.full(CHAINS, self.count // CHAINS), confidence)

    def limits(self, tangent: FirstOrder, trials: Trials, confidence: float) -> Limits:
        """Central ones for each element. A draw at which it is undefined counts as outside them on both sides."""
        lower, upper = central_limits(
            *self.ends(tangent, trials), lambda events: self.evidence(events, confidence), self.risk
        )
        for key, own in self._own.items():
            far = (
                self.unknowns.fits[key]
                .posterior.density.without_shared()[0]
                .far_fits(own.sampler, own.points, self.risk)
            )
            if len(far):
                params = {key: fit.params[None] for key, fit in self.unknowns.fits.items()} | {key: far}
                values = self._evaluated(tangent, params, drawn=False).values
                lower = np.fmin(lower, np.fmin.reduce(values, axis=1))
                upper = np.fmax(upper, np.fmax.reduce(values, axis=1))
        return lower, upper
