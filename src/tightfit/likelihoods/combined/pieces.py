"""A shared error that is not normal, as an even mixture of narrow normal pieces."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.likelihoods.whitening import Effect

#: The largest errors that are common to all rows are cut into pieces. The rest count as normal with their variance,
#: as in the GUM, which for a uniform error makes a 95 % interval up to 19 % too wide.
MOST_CUT = 2
PIECES = 6
#: Each piece is this much wider than the widest sixth of the distribution, so that they blend with no gaps.
#: The 95 % interval of a uniform error is then 4 % too wide.
BLENDING = 1.6
#: So many draws place the pieces to about 1 % of the distribution's spread.
DRAWS = 2000 * PIECES


@dataclass(frozen=True)
class Pieces:
    """The shared errors are columns @ (a row of `values`, all equally likely), plus the normal `effects`."""

    columns: Floats
    values: Floats
    effects: list[Effect]

    @classmethod
    def of(cls, errors: Sequence[Effect], rows: int) -> Self:
        """For shared errors with stated distributions, each with its factors on the standardised draw."""
        for source, _ in errors:
            if not np.isfinite(source.distribution.standard_sd):
                raise InputError(f"In this sum, {source.name} must have a finite variance.")
        columns: list[Floats] = []
        centers = []
        effects = []
        for source, factors in sorted(errors, key=lambda error: -float(np.abs(error[1]).mean())):
            distribution = source.distribution
            spread = distribution.standard_sd
            if source.draws == 1 and not distribution.is_normal and len(columns) < MOST_CUT:
                parts = np.sort(distribution.draw((DRAWS,), np.random.default_rng(0))).reshape(PIECES, -1)
                columns.append(factors)
                centers.append(parts.mean(axis=1) - parts.mean())
                spread = BLENDING * float(parts.std(axis=1).max())
            effects.append((source, spread * factors))
        return cls(np.reshape(columns, (len(columns), rows)).T, np.array(list(product(*centers))), effects)
