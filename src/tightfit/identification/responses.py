"""Responses in time, with guaranteed limits from the set.

With A = I − P, and A₀ and y₀ for one nominal model, y − y₀ = (I + Δ)⁻¹ e exactly, where e = A₀⁻¹ (Q u − A y₀) and
Δ = A₀⁻¹ (A − A₀) are both linear in the parameters. Programmes bound those, and the rest is of second order.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from tightfit._utils.arrays import EPS, Floats
from tightfit._utils.threads import slices
from tightfit.estimation.bands.quantities import Evaluator, Limits, Quantities, tamed
from tightfit.identification.structure import Structure
from tightfit.posteriors.base import Posterior
from tightfit.sampling.draws import Sampler

MOST_VALUES = 20_000
HUGE = 1e30  # a sensitivity this large gives no limit


def deviations(posterior: Posterior, rows: Floats, nominal: Floats, slip: float) -> Limits:
    """Limits on rows @ (x − nominal), for rows (along the last axis) that may be wrong by a share `slip`."""
    flat = np.nan_to_num(rows.reshape(-1, rows.shape[-1]), nan=HUGE).clip(-HUGE, HUGE)
    lower, upper = posterior.limits(flat)
    extent = np.abs(posterior.limits(np.eye(len(nominal)))).max(axis=0)
    room = (slip + 4 * EPS * len(nominal)) * (np.abs(flat) @ extent.clip(max=1e150))
    room[(np.abs(flat) == HUGE).any(axis=1)] = np.inf
    return (lower - flat @ nominal - room).reshape(rows.shape[:-1]), (upper - flat @ nominal + room).reshape(
        rows.shape[:-1]
    )


class Simulation(Quantities):
    """The outputs, by step and then by output, for the arguments of `Structure.simulated`."""

    def __init__(
        self, posterior: Posterior, structure: Structure, nominal: Floats, history: Floats, level: float
    ) -> None:
        self.posterior, self.structure, self.nominal, self.history, self.level = (
            posterior,
            structure,
            nominal,
            history,
            level,
        )

    def _values(self, params: Floats) -> Iterator[Floats]:
        return (output for step in self.structure.simulated(params, self.history, self.level) for output in step)

    def at(self, params: Floats) -> Floats:
        return np.array(list(self._values(params[None])))[:, 0]

    def evaluator(self, sampler: Sampler) -> Evaluator:
        level, stream = tamed(self.at(self.nominal)), iter(list[Floats]())

        def offsets(points: Floats, part: slice) -> Floats:
            nonlocal stream
            stream = stream if part.start else self._values(sampler.parameters(points))
            values = np.array(list(islice(stream, part.stop - part.start)))
            return tamed(values) - level[part, None]

        return Evaluator(level, np.ones(len(level)), 1e-12 * np.abs(level), offsets, in_order=True)

    def _through_nominal(self, forcing: Floats) -> Floats:
        """A₀⁻¹ applied to signals by step, output and any further axis."""
        P, out = self.structure.polynomials(self.nominal)[0], forcing.copy()
        for k in range(len(out)):
            for lag in range(1, min(k + 1, len(P))):
                out[k] += P[lag] @ out[k - lag]
        return out

    @np.errstate(over="ignore", invalid="ignore")
    def guaranteed(self) -> Limits:
        structure, order, p = self.structure, self.structure.order, len(self.structure.outputs)
        y0, signals = self.at(self.nominal).reshape(-1, p), self.history.copy()
        if not np.isfinite(self.posterior.limits(np.eye(len(self.nominal)))).all():
            return np.full(y0.size, -np.inf), np.full(y0.size, np.inf)
        count, signals[order:, :p] = len(y0), y0
        X, kicks = np.full((count, structure.size), self.level), np.zeros((count, p, structure.size))
        for j, (column, lag) in enumerate(structure.terms):
            X[:, j] = signals[order - lag : len(signals) - lag, column] * (structure.sign if column < p else 1.0)
            if column < p and lag < count:
                kicks[lag, column, j] = 1.0
        gain = np.abs(self._through_nominal(np.eye(count, 1)[:, :, None] * np.eye(p))).sum(axis=(0, 2)).max()
        slip = 16 * EPS * structure.size * gain * (1 + np.abs(self.nominal).sum())  # of the recursions, as a share
        sensitivity = self._through_nominal(np.einsum("ab,kj->kabj", np.eye(p), X).reshape(count, p, -1))
        lower, upper = deviations(self.posterior, sensitivity, self.nominal, slip)
        room = slip * np.maximum.accumulate(
            np.abs(y0).max(axis=1) + np.abs(X) @ np.abs(self.nominal).reshape(p, -1).max(axis=0)
        )
        lower, upper, rest = lower - room[:, None], upper + room[:, None], np.zeros((count, p))
        if len(structure.feedback):
            rows = self._through_nominal(np.einsum("ab,kcj->kacbj", np.eye(p), kicks).reshape(count, p, -1))
            spread = np.abs(deviations(self.posterior, rows.reshape(count, p, p, -1), self.nominal, slip)).max(axis=0)
            total, backward = np.maximum(-lower, upper), np.ascontiguousarray(spread[::-1].transpose(1, 0, 2))
            for k in range(1, count):
                rest[k] = backward[:, -k - 1 : -1].reshape(p, -1) @ total[:k].ravel() * (1 + 1e-10)
                total[k] += rest[k]
        return np.nan_to_num(y0 + lower - rest, nan=-np.inf, posinf=-np.inf, neginf=-np.inf).ravel(), np.nan_to_num(
            y0 + upper + rest, nan=np.inf, posinf=np.inf, neginf=np.inf
        ).ravel()


class Poles(Quantities):
    """The largest modulus of a pole."""

    def __init__(self, posterior: Posterior, structure: Structure) -> None:
        self.posterior, self.structure = posterior, structure

    def at(self, params: Floats) -> Floats:
        rows, p = np.atleast_2d(params), len(self.structure.outputs)
        n = p * max(self.structure.terms[j][1] for j in self.structure.feedback)
        parts = slices(len(rows), 1 + 2**20 // (p * self.structure.order) ** 2)
        poles = np.concatenate([np.linalg.eigvals(self.structure.matrices(rows[part])[0][:, :n, :n]) for part in parts])
        return np.abs(poles).max(axis=1).reshape(*params.shape[:-1], 1)

    def guaranteed(self) -> Limits:
        return np.zeros(1), np.full(1, np.inf)
