"""Draws for a nonlinear model: by rejection from its boxes where that is quick, and otherwise by annealed chains."""

from collections.abc import Callable

import numpy as np

from tightfit._utils.arrays import Bools, Floats
from tightfit.errors import ConvergenceError
from tightfit.observations.curve_setup import Setup
from tightfit.sampling.chains import Chains, LogDensity
from tightfit.sampling.curved_proposals import CurvedProposal
from tightfit.sampling.draws import CHAINS, Draws, Sampler
from tightfit.sampling.proposals import Proposal
from tightfit.sets.paving import Paving

_PIECES = 12
LEAST_ACCEPTED = 0.03


class Rejection(Sampler):
    """Independent uniform draws: the points of the boxes that fit. `pilot` are some of those, out of `tried`."""

    independent = True

    def __init__(
        self,
        setup: Setup,
        paving: Paving,
        holds: Callable[[Floats], Bools],
        pilot: Floats,
        tried: int,
        rng: np.random.Generator,
    ) -> None:
        self._setup, self._paving, self.holds, self._rng, self._rate = setup, paving, holds, rng, len(pilot) / tried
        self._view = Proposal.fitted(setup.shares(pilot))
        self.origin, self.basis = setup.parameters(self._view.mean), setup.basis @ self._view.root

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        parts, missing = [], max(count, CHAINS)
        while missing > 0:
            points = self._paving.uniform(min(int(1.05 * missing / self._rate) + 50, 2**18), self._rng)
            parts.append(points[self.holds(points)][:missing])
            missing -= len(parts[-1])
        points = self._view.standard(self._setup.shares(np.concatenate(parts)))
        return Draws(points, np.arange(len(points)) * CHAINS // len(points))


def density_of(setup: Setup, likelihood: Callable[[Floats], Floats]) -> LogDensity:
    """The log density of the shares v, for a log likelihood of each row of the model's values."""

    def log_density(v: Floats) -> Floats:
        logs, inside = np.full(len(v), -np.inf), ((v >= 0) & (v <= 1)).all(axis=1)
        if inside.any():
            logs[inside] = setup.model.reduced(setup.parameters(v[inside]), likelihood)
        return np.where(logs > -1e90, logs, -np.inf)

    return log_density


def walkers(setup: Setup) -> int:
    """Many, so that every piece of the set keeps some."""
    return CHAINS * (max(12, 3 * len(setup.names)) if setup.model.dear else 64)


def chains(setup: Setup, density: LogDensity, points: Floats, rng: np.random.Generator) -> Chains:
    """Walkers that start at these shares."""
    found = Chains(setup.prior[0], setup.basis, density, None, points, rng, _PIECES, CurvedProposal)
    found.confinable, found.cost = False, 30 if setup.model.dear else 1
    return found


def none_found() -> ConvergenceError:
    """The error for a search that ended outside the set."""
    return ConvergenceError(
        "No parameters that fit every reading were found, though some may exist. Check the error limits and the "
        "model, or give tighter bounds around where the answer should be."
    )
