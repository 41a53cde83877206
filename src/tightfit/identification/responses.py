"""Responses in time, with guaranteed limits from the set.

With A = I − P, and A₀ and y₀ for one nominal model, y − y₀ = (I + Δ)⁻¹ e exactly, where e = A₀⁻¹ (Q u − A y₀) and
Δ = A₀⁻¹ (A − A₀) are both linear in the parameters. Linear programmes bound those, and the rest is of second order.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from tightfit._utils.arrays import EPS, FEW_ROUNDINGS, Floats
from tightfit._utils.checks import MAX_MAGNITUDE
from tightfit._utils.threads import slices
from tightfit.estimation.bands.quantities import Evaluator, Limits, Quantities, tamed
from tightfit.identification.model_error.system import ModelError
from tightfit.identification.recursion import convolved, for_each_output
from tightfit.identification.structure import Structure
from tightfit.posteriors.posterior import Posterior
from tightfit.sampling.draws import Sampler

#: A sensitivity this large gives no limit.
HUGE = 1e30
#: Covers the rounding of a sum of up to 20,000 positive terms, twenty times over.
SUM_ALLOWANCE = 1 + 1e-10
#: The relative rounding error that is allowed for in a simulated draw.
DRAW_ROUNDING = 1e-12
#: Poles are found for this many matrix entries at a time, to bound the memory.
ENTRIES_AT_ONCE = 2**20


def largest_parameters(posterior: Posterior, count: int) -> Floats:
    """A guaranteed bound on the size of each of the `count` parameters, kept finite."""
    return np.abs(posterior.set.limits(np.eye(count))).max(axis=0).clip(max=MAX_MAGNITUDE)


def weighted_radii(radii: Floats, weights: Floats) -> Floats:
    """radii @ weights, where a weight of zero gives zero even for an infinite radius."""
    is_endless = (np.isinf(radii) @ (weights > 0)) | ((radii > 0) @ (weights >= MAX_MAGNITUDE))
    return np.where(is_endless, np.inf, np.where(np.isfinite(radii), radii, 0.0) @ weights)


def deviations(posterior: Posterior, rows: Floats, nominal: Floats, relative_error: float) -> Limits:
    """Limits on rows @ (x − nominal), for rows (along the last axis) that have this relative error."""
    flat = np.nan_to_num(rows.reshape(-1, rows.shape[-1]), nan=HUGE).clip(-HUGE, HUGE)
    lower, upper = posterior.set.limits(flat)
    term_sizes = np.abs(flat) @ largest_parameters(posterior, len(nominal))
    rounding = (relative_error + 4 * EPS * len(nominal)) * term_sizes
    rounding[(np.abs(flat) == HUGE).any(axis=1)] = np.inf
    lower = lower - flat @ nominal - rounding
    upper = upper - flat @ nominal + rounding
    return lower.reshape(rows.shape[:-1]), upper.reshape(rows.shape[:-1])


@dataclass(eq=False)
class Simulation(Quantities):
    """The outputs of plants, by step and then by output, for the arguments of `Structure.simulated`."""

    posterior: Posterior
    error: ModelError
    nominal: Floats
    history: Floats
    constants: Floats
    #: How large the inputs may have been before the history, in all. At 0 they were at rest, and else at its first row.
    earlier_inputs: float = 0.0
    #: By row and column of the history, how far the past outputs and the inputs may be from their true values.
    history_radii: Floats | None = None
    #: By simulated step and output, a bound on the equations' own errors.
    disturbance: Floats | float = 0.0
    #: For a number of draws, the errors of the past outputs by step, output and draw.
    past_errors: Callable[[int], Floats] | None = None

    @property
    def structure(self) -> Structure:
        """That of the model."""
        return self.error.structure

    @property
    def _inputs(self) -> Floats:
        return self.history[:, len(self.structure.outputs) :]

    def _values(self, plants: Floats, past_errors: Floats | float = 0.0) -> Iterator[Floats]:
        disturbances = None
        if len(self.error.filters):
            level = self.error.level * self.constants.any()
            before = self._inputs[0] * bool(self.earlier_inputs)
            disturbances = self.error.disturbances(plants, self._inputs - level, before - level)
            disturbances = islice(disturbances, self.structure.order, None)
        params = self.error.params(plants)
        for step in self.structure.simulated(params, self.history, self.constants, past_errors, disturbances):
            yield from step

    def _model_error_reach(self) -> Floats:
        """By simulated step, the most that a stated model error adds to an output."""
        sizes = np.abs(self.history) + (0.0 if self.history_radii is None else self.history_radii)
        largest = np.maximum.accumulate(sizes[:, len(self.structure.outputs) :]).sum(axis=1)[self.structure.order :]
        return self.error.bound * np.maximum(largest, self.earlier_inputs) * SUM_ALLOWANCE

    def at(self, params: Floats) -> Floats:
        return np.array(list(self._values(params[None])))[:, 0]

    def evaluator(self, sampler: Sampler) -> Evaluator:
        level = tamed(self.at(self.error.plant(self.nominal)))
        stream: Iterator[Floats] = iter(())

        def offsets(points: Floats, part: slice) -> Floats:
            nonlocal stream
            if part.start == 0:
                past_errors = self.past_errors(len(points)) if self.past_errors else 0.0
                stream = self._values(sampler.parameters(points), past_errors)
            values = np.array(list(islice(stream, part.stop - part.start)))
            return tamed(values) - level[part, None]

        return Evaluator(level, np.ones(len(level)), DRAW_ROUNDING * np.abs(level), offsets, in_order=True)

    @np.errstate(over="ignore", invalid="ignore")
    def guaranteed(self) -> Limits:
        nominal_outputs = self.at(self.error.plant(self.nominal)).reshape(-1, len(self.structure.outputs))
        if not np.isfinite(self.posterior.set.limits(np.eye(len(self.nominal)))).all():
            return np.full(nominal_outputs.size, -np.inf), np.full(nominal_outputs.size, np.inf)
        relative_error = self._recursion_error(len(nominal_outputs))
        lower, upper = self._first_order(nominal_outputs, relative_error)
        if self.history_radii is not None:
            carried = self._carried_errors(self.history_radii) * (SUM_ALLOWANCE + relative_error)
            lower = lower - carried
            upper = upper + carried
        remainder = self._remainder(np.maximum(-lower, upper), relative_error)
        if self.error.bound:
            remainder += self._model_error_reach()[:, None]
        lower = (nominal_outputs + lower - remainder).ravel()
        upper = (nominal_outputs + upper + remainder).ravel()
        return np.where(np.isfinite(lower), lower, -np.inf), np.where(np.isfinite(upper), upper, np.inf)

    def _through_nominal(self, forcing: Floats) -> Floats:
        """A₀⁻¹ applied to signals by step, output and any further axis."""
        P = self.structure.polynomials(self.nominal)[0]
        filtered = forcing.copy()
        for k in range(len(filtered)):
            for lag in range(1, min(k + 1, len(P))):
                filtered[k] += P[lag] @ filtered[k - lag]
        return filtered

    def _recursion_error(self, steps: int) -> float:
        """The relative rounding error of `_through_nominal`: that of one step, times the gain of A₀⁻¹."""
        impulse = np.eye(steps, 1)[:, :, None] * np.eye(len(self.structure.outputs))
        gain = np.abs(self._through_nominal(impulse)).sum(axis=(0, 2)).max()
        return 2 * FEW_ROUNDINGS * self.structure.size * gain * (1 + np.abs(self.nominal).sum())

    def _regressors(self, history: Floats, outputs: Floats | float, constants: Floats | float) -> Floats:
        """A row for each simulated step, if the outputs at those steps are these."""
        structure = self.structure
        signals = history.copy()
        signals[structure.order :, : len(structure.outputs)] = outputs
        X = np.empty((len(history) - structure.order, structure.size))
        X[:, len(structure.terms) :] = constants
        for j, term in enumerate(structure.terms):
            X[:, j] = signals[structure.order - term.lag : len(signals) - term.lag, term.column]
        X[:, structure.feedback] *= structure.sign
        return X

    def _first_order(self, nominal_outputs: Floats, relative_error: float) -> Limits:
        """Limits on e, by step and output."""
        outputs = nominal_outputs.shape[1]
        X = self._regressors(self.history, nominal_outputs, self.constants)
        forcing = for_each_output(X, outputs)
        lower, upper = deviations(self.posterior, self._through_nominal(forcing), self.nominal, relative_error)
        term_sizes = np.abs(X) @ np.abs(self.nominal).reshape(outputs, -1).max(axis=0)
        rounding = relative_error * np.maximum.accumulate(np.abs(nominal_outputs).max(axis=1) + term_sizes)
        return lower - rounding[:, None], upper + rounding[:, None]

    def _carried_errors(self, radii: Floats) -> Floats:
        """A bound on what the errors of the history and the disturbance add to e, by step and output.

        The past outputs' errors cancel in part on their way through the nominal model, which is followed exactly.
        """
        structure = self.structure
        outputs = len(structure.outputs)
        steps = len(radii) - structure.order
        params = structure.by_output(self.nominal)
        lower, upper = (structure.by_output(side) for side in self.posterior.set.limits(np.eye(len(self.nominal))))
        weights = np.maximum(np.abs(lower), np.abs(upper))
        weights[structure.feedback] = np.maximum(upper - params, params - lower)[structure.feedback]
        forcing = weighted_radii(np.abs(self._regressors(radii, 0.0, 0.0)), weights) + self.disturbance
        if not np.isfinite(forcing).all():
            return np.full((steps, outputs), np.inf)

        impulse = np.eye(steps, 1)[:, :, None] * np.eye(outputs)
        carried = convolved(np.abs(self._through_nominal(impulse)), forcing)
        for step in range(structure.order - structure.memory, structure.order):
            for output in range(outputs):
                error = np.zeros(radii.shape)
                error[step, output] = radii[step, output]
                carried += np.abs(self._through_nominal(self._regressors(error, 0.0, 0.0) @ params))
        return carried + EPS * structure.size * carried.max(axis=0)

    def _remainder(self, first_order: Floats, relative_error: float) -> Floats:
        """A bound on |Δ (y − y₀)|, step after step, from bounds on |e| and on the impulse response of Δ."""
        steps, outputs = first_order.shape
        remainder = np.zeros((steps, outputs))
        if not self.structure.has_feedback:
            return remainder
        reversed_response = np.ascontiguousarray(self._mismatch(steps, relative_error)[::-1].transpose(1, 0, 2))
        total = first_order.copy()
        for k in range(1, steps):
            weights = reversed_response[:, -k - 1 : -1].reshape(outputs, -1)
            remainder[k] = weights @ total[:k].ravel() * SUM_ALLOWANCE
            total[k] += remainder[k]
        return remainder

    def _mismatch(self, steps: int, relative_error: float) -> Floats:
        """A bound on the impulse response of Δ, by lag, output and output."""
        structure = self.structure
        outputs = len(structure.outputs)
        impulses = np.zeros((steps, outputs, structure.size))
        for j in structure.feedback:
            term = structure.terms[j]
            if term.lag < steps:
                impulses[term.lag, term.column, j] = 1.0
        forcing = np.einsum("ab,kcj->kacbj", np.eye(outputs), impulses).reshape(steps, outputs, -1)
        rows = self._through_nominal(forcing).reshape(steps, outputs, outputs, -1)
        return np.abs(deviations(self.posterior, rows, self.nominal, relative_error)).max(axis=0)


@dataclass(eq=False)
class Poles(Quantities):
    """The largest modulus of a pole."""

    posterior: Posterior
    structure: Structure

    def at(self, params: Floats) -> Floats:
        models = np.atleast_2d(params)
        outputs = len(self.structure.outputs)
        # The later states only delay the inputs, and have their poles at zero.
        states = outputs * self.structure.memory
        moduli = []
        for part in slices(len(models), 1 + ENTRIES_AT_ONCE // (outputs * self.structure.order) ** 2):
            transitions = self.structure.matrices(models[part])[0][:, :states, :states]
            moduli.append(np.abs(np.linalg.eigvals(transitions)).max(axis=1))
        return np.concatenate(moduli).reshape(*params.shape[:-1], 1)

    def guaranteed(self) -> Limits:
        return np.zeros(1), np.full(1, np.inf)
