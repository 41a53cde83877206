"""A quantity as a column of another fit. It becomes plain numbers and a noise model, so the fit needs nothing new.

To first order the column's error is a sum over its unknowns. One that several rows have in common becomes a `Shared`
error with that unknown's key as its id, so the later fit is traceable to it, here and in its saved file.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import EPS, Floats
from tightfit.errors import InputError
from tightfit.estimation.tradeoff import USUAL_RISK
from tightfit.noise import Bounded, Gaussian, Noise, Rounded, Shared, Uniform, checked_noise
from tightfit.results.quantities.equation import Known
from tightfit.results.quantities.evaluation import checked_values
from tightfit.results.quantities.quantity import Quantity
from tightfit.results.quantities.ranges import remainder
from tightfit.results.quantities.simulation import MonteCarlo
from tightfit.results.quantities.tangent import FirstOrder, Unknowns
from tightfit.results.quantities.variables import (
    NO_ID,
    Calibration,
    Variable,
    gated,
    matching_noise,
    new_key,
    require_agreement,
    student_widening,
)

#: A column is refused if its higher orders have more than this share of its standard uncertainty, at about so many
#: of its rows and so many draws. That share is 2 % of the variance.
MOST_NONLINEAR = 0.15
TRIED_ROWS = 100
TRIED_DRAWS = 2000


@dataclass(frozen=True)
class QuantityColumns:
    """The `data` with plain numbers in place of its quantities, and the `errors` and `unknowns` of those columns."""

    data: Any
    errors: dict[str, Noise]
    unknowns: dict[str, Unknowns]

    @classmethod
    def of(cls, data: Any) -> Self:
        """Only a dict can hold quantities. Any other data stay as they are."""
        if not isinstance(data, Mapping) or not any(isinstance(column, Quantity) for column in data.values()):
            return cls(data, {}, {})
        unknowns = {name: Unknowns(column.equation) for name, column in data.items() if isinstance(column, Quantity)}
        found = {name: _as_column(own, name) for name, own in unknowns.items()}
        errors = {name: noise for name, (_, noise) in found.items() if noise is not None}
        return cls({**data, **{name: values for name, (values, _) in found.items()}}, errors, unknowns)

    def added_to(self, noise: Noise, input_noise: Any, reading: str | None, used: Collection[str]) -> tuple[Noise, Any]:
        """A fit's two arguments, with the errors of its column of readings and of the other columns that it uses."""
        if self.errors:
            stated = [noise, *(input_noise.values() if isinstance(input_noise, Mapping) else ())]
            self._require_independent([name for name in self.errors if name in used or name == reading], stated)
        if reading in self.errors:
            noise = checked_noise(noise) + self.errors[reading]
        others = {name: errors for name, errors in self.errors.items() if name in used and name != reading}
        if not others or not isinstance(input_noise, Mapping | None):
            return noise, input_noise
        given = dict(input_noise or {})
        return noise, given | {name: own + given[name] if name in given else own for name, own in others.items()}

    def _require_independent(self, columns: Sequence[str], stated: Sequence[Noise]) -> None:
        """A fit takes the errors of its columns, and those that were `stated` for it, to be different ones."""
        parts = [part for noise in stated for part in checked_noise(noise).parts if part.is_shared]
        variables = [
            Variable(NO_ID + new_key(), part.source_name, "", part, is_shared=True) for part in parts if not part.id
        ]
        owners: dict[tuple[str, int], str] = {}
        for name in columns:
            unknowns = self.unknowns[name]
            tangent = unknowns.at(slice(None))
            for key, (variable, positions) in unknowns.variables.items():
                variables.append(variable)
                for number in np.unique(tangent.numbers(positions)).tolist():
                    if owners.setdefault((key, number), name) != name:
                        raise InputError(
                            f"The columns {owners[key, number]!r} and {name!r} have the {variable.label} in common, "
                            "which a fit cannot carry. Give it what was measured, and put the equation into its model."
                        )
        require_agreement(variables)


def _as_column(unknowns: Unknowns, name: str) -> tuple[Floats, Noise | None]:
    """Its values as they would have been read, and their errors if they have any."""
    if unknowns.equation.count is None:
        raise InputError(f"The column {name!r} is a single quantity, and needs one element for each row.")
    checks.array_size(unknowns.count, len(unknowns.leaves), f"The column {name!r}")
    values = checked_values(unknowns)
    tangent = unknowns.at(slice(None))
    _require_nearly_linear(tangent, name)
    on_fits, on_draws = tangent.first_order

    parts: list[Noise] = []
    for key, weights in on_fits.items():
        parts += _of_fit(unknowns.fits[key], weights)
    for variable, positions in unknowns.variables.values():
        parts += _of_variable(variable, tangent, positions, on_draws[:, positions])
    if not parts:
        return values, None
    centers = sum(part.likelihood(len(values)).center for part in parts)
    if all(part.likelihood(len(values)).is_bounded for part in parts):
        parts += _beyond_first_order(tangent, bool(unknowns.is_random.any()))
    return values + centers, sum(parts[1:], parts[0])


def _require_nearly_linear(whole: FirstOrder, name: str) -> None:
    unknowns = whole.unknowns
    tangent = unknowns.at(slice(None, None, 1 + unknowns.count // TRIED_ROWS))
    simulation = MonteCarlo(unknowns, TRIED_DRAWS, USUAL_RISK, 0)
    rest = simulation.trials(tangent).values - tangent.value[:, None] - simulation.straight(tangent)
    # A quantile, since a learned size gives tails so heavy that a few draws would decide a variance.
    typical = np.quantile(np.abs(np.nan_to_num(rest, nan=np.finfo(float).max)), 0.8, axis=1)
    if (typical > MOST_NONLINEAR * np.sqrt(tangent.variance) + 100 * EPS * np.abs(tangent.value)).any():
        raise InputError(
            f"The column {name!r} is too far from linear in its errors for a fit to carry them. Give the fit what was "
            "measured, and put the equation into its model."
        )


def _of_fit(fit: Calibration, weights: Floats) -> list[Noise]:
    """Its own part, along each of the axes on which that is uncorrelated."""
    columns = [(move.variable, -(weights @ move.matrix)[:, 0]) for move in fit.components]
    return [_shared(variable, column / variable.error.size[0]) for variable, column in columns if column.any()]


def _shared(variable: Variable, times: Floats, labels: np.ndarray | None = None) -> Noise:
    name = variable.name if variable.is_shared else variable.label
    return Shared(variable.noise, labels, times if np.ptp(times) else float(times[0]), name, id=variable.key)


def _of_variable(variable: Variable, tangent: FirstOrder, positions: list[int], loadings: Floats) -> list[Noise]:
    """The truth is the value plus loadings · draws, so the error has the opposite sign."""
    numbers = tangent.numbers(positions)
    is_used = loadings != 0
    if not is_used.any():
        return []
    ratio = np.abs(tangent.box[:, :, positions][:, is_used]).max()
    if not math.isfinite(variable.sd):
        raise InputError(f"The {variable.label} has no standard deviation, so a fit cannot carry it in a column.")
    sd = variable.sd * (student_widening(variable.fit.freedom) if variable.fit else 1.0)
    if len(np.unique(numbers[is_used])) == is_used.sum() and not variable.is_shared:
        sizes = np.abs(loadings)
        if variable.error.has_rounding and len(np.unique(tangent.value)) < tangent.count:
            # A fit knows that rounded values which repeat may have one error in common.
            return [Rounded(step=2 * ratio * np.maximum(own, EPS * own.max())) for own in sizes.T if own.any()]
        totals = np.linalg.norm(sizes, axis=1)
        widest = np.divide(sizes.sum(axis=1), totals, out=np.ones(len(totals)), where=totals > 0).max()
        return [matching_noise(sd * totals, ratio * widest / sd, variable.is_random)]

    size = float(variable.error.size[0])
    if variable.fit is not None or variable.mean_of > 1:
        size = 1.0
        variable = replace(variable, key=f"{variable.key}:column", noise=matching_noise(sd, ratio / sd, True))
    parts = []
    for column in np.flatnonzero(is_used.any(axis=0)):
        labels = numbers[:, column].astype(str) if numbers[:, column].any() else None
        parts.append(_shared(variable, -loadings[:, column] / size, labels))
    if len(parts) > 1 and any(np.ptp(numbers[:, column]) for column in np.flatnonzero(is_used.any(axis=0))):
        raise InputError(
            f"The rows of this column have the {variable.label} in common in a way that a fit cannot carry. Give the "
            "fit what was measured, and put the equation into its model."
        )
    return parts


def _beyond_first_order(tangent: FirstOrder, is_random: bool) -> list[Noise]:
    """An error for each row that keeps the guarantee: it holds the higher orders, and the rounding."""
    ranges = tangent.unknowns.program.enclose(*tangent.box)
    reach = np.abs(tangent.box - tangent.point).max(axis=0)
    is_known = np.array([isinstance(leaf, Known) for leaf in tangent.leaves])
    bound = remainder(ranges, tangent.slopes * ~is_known, reach).sum(axis=1)
    bound += (
        len(is_known) * EPS * (np.abs(tangent.value) + gated(np.abs(tangent.slopes), np.abs(tangent.point)).sum(axis=1))
    )
    if np.isfinite(bound).all():
        return [Uniform(bound=bound) if is_random else Bounded(bound=bound)]
    if not is_random:
        raise InputError("A column's errors have limits alone, and those of its equation cannot be proved.")
    return [Gaussian(sd=EPS * (np.abs(tangent.value).max() or 1.0))]  # it only takes the guarantee away
