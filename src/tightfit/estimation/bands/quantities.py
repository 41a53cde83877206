"""Many quantities that depend on the parameters, such as a model's values along a curve."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import TINY, Floats
from tightfit.errors import InputError
from tightfit.estimation.certify.holdout import SINGLE_PRECISION
from tightfit.estimation.scaling import rounding_of
from tightfit.posteriors.posterior import Posterior
from tightfit.sampling.draws import Sampler

Limits = tuple[Floats, Floats]
#: Stands for a value that is undefined or has overflowed, so that its draw counts as outside any finite band.
FAR = 1e140


def tamed(values: Floats) -> Floats:
    """With FAR in place of NaN and of anything larger."""
    return np.nan_to_num(values, nan=FAR).clip(-FAR, FAR)


@dataclass(frozen=True)
class Evaluator:
    """The quantities at a sampler's points are level + size · offsets(points, part), to within `rounding_bound`.

    `offsets` gives those of a slice (down) at the points (across). If `in_order`, the slices must follow one another.
    """

    level: Floats
    size: Floats
    rounding_bound: Floats
    offsets: Callable[[Floats, slice], Floats]
    in_order: bool = False


class Quantities(ABC):
    """Functions of the parameters. `target` is their matrix if they are linear."""

    posterior: Posterior
    target: Floats | None = None
    #: How far outside the limits of `target` the guaranteed ones lie, if its entries are uncertain by rounding.
    allowance: Floats | float = 0.0
    #: Whether `at` is all that there is to them, so that draws add no errors of their own.
    is_function_of_parameters = False

    @abstractmethod
    def at(self, params: Floats) -> Floats:
        """Their values for one choice of parameters; for several in rows, a row for each."""

    def some(self, params: Floats, part: slice) -> Floats:
        """The same for a slice of them."""
        return self.at(params)[..., part]

    @abstractmethod
    def guaranteed(self) -> Limits:
        """Limits that hold on the whole set."""

    def evaluator(self, sampler: Sampler) -> Evaluator:
        """For draws from this sampler."""
        level = self.at(sampler.origin)
        level = np.where(np.isfinite(level), level, 0.0)

        def offsets(points: Floats, part: slice) -> Floats:
            return (self.some(sampler.parameters(points), part) - level[part]).T

        return Evaluator(level, np.ones(len(level)), 4 * np.spacing(np.abs(level)), offsets)


class Linear(Quantities):
    """target @ x."""

    target: Floats

    def __init__(self, posterior: Posterior, target: Floats) -> None:
        largest = max(target.max(initial=0.0), -target.min(initial=0.0))
        if largest > checks.MAX_MAGNITUDE:
            raise InputError(
                f"A term of the model is {largest:g} there, past the limit of {checks.MAX_MAGNITUDE:g}. "
                "Check the input and its unit."
            )
        self.posterior = posterior
        self.target = target

    def at(self, params: Floats) -> Floats:
        return params @ self.target.T

    def guaranteed(self) -> Limits:
        return self.posterior.set.limits(self.target)

    def evaluator(self, sampler: Sampler) -> Evaluator:
        matrix = self.target @ sampler.basis
        size = np.abs(matrix).max(axis=1, initial=TINY)
        single = (matrix / size[:, None]).astype(np.float32)
        rounding_bound = self.posterior.set.rounding_bound(self.target) + rounding_of(self.target, sampler.origin)
        rounding_bound += SINGLE_PRECISION * size
        return Evaluator(self.at(sampler.origin), size, rounding_bound, lambda points, part: single[part] @ points.T)
