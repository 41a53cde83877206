"""The consistency set of a nonlinear model when bounded errors are shared."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Bools, Floats
from tightfit.expressions.curve import Curve
from tightfit.likelihoods.shared import SharedLikelihood, shared_sources
from tightfit.likelihoods.sums import summed_limits
from tightfit.noise import Bounded
from tightfit.observations.curve_models import Model
from tightfit.observations.curve_parameters import Parameters
from tightfit.observations.curve_setup import Setup
from tightfit.posteriors.feasible.curve import CurveSet
from tightfit.posteriors.feasible.projection import padded

#: The most shared draws that become further parameters of the boxes. Each is one more direction to split.
MAX_DRAWS = 8


def curve_set(setup: Setup) -> CurveSet:
    """The set, which uses that errors are shared if it can."""
    shared = [source for source in shared_sources(setup.likelihood) if not source.within_limits]
    can_be_bounded = setup.likelihood.is_bounded and setup.parameters.is_boxed and isinstance(setup.model.form, Curve)
    if can_be_bounded and 0 < sum(source.draws for source in shared) <= MAX_DRAWS:
        return SharedCurveSet(setup, shared)
    return CurveSet(setup)


class SharedCurveSet(CurveSet):
    """Its limits are those of a `whole` set, in which each shared draw is a further parameter.

    Membership is judged more cheaply: each row may use the sum of all its limits, within the box of the whole set.
    """

    errors_named = "each reading's own error"

    def __init__(self, setup: Setup, shared: list[SharedLikelihood], widening: float = 1.0) -> None:
        own_low, own_high = summed_limits(
            [source.reach() for source in setup.likelihood.sources if source not in shared]
        )
        growth = (widening - 1) * (own_high - own_low) / 2
        self._own_limits = own_low - growth, own_high + growth
        if widening > 1:
            setup = replace(
                setup, noise=Bounded(low=setup.likelihood.low - growth, high=setup.likelihood.high + growth)
            )
        super().__init__(setup)
        self._shared = shared
        self._draws = sum(source.draws for source in shared)

    def _with_draws(self, model: Model, columns: Floats) -> Model:
        assert isinstance(model.form, Curve)
        return Model(*model.form.plus_linear(model.terms, columns))

    @cached_property
    def _whole(self) -> CurveSet:
        setup = self._setup
        shared = self._shared
        low, high = summed_limits([self._own_limits, *((source.center, source.center) for source in shared)])
        model = self._with_draws(setup.model, np.hstack([source.columns() for source in shared]))
        limits = np.repeat([source.standard_limits for source in shared], [source.draws for source in shared], axis=0)
        assert isinstance(model.form, Curve)
        assert self.paving is not None
        start = np.r_[setup.parameters.start.clip(*self.paving.hull), np.zeros(self._draws)]
        parameters = Parameters(model.form.parameters, np.hstack([self.paving.hull, limits.T]), start)
        return CurveSet(replace(setup, model=model, noise=Bounded(low=low, high=high), parameters=parameters))

    def holds(self, points: Floats) -> Bools:
        lower, upper = self._box
        return super().holds(points) & ((lower <= points) & (points <= upper)).all(axis=1)

    @cached_property
    def _box(self) -> Floats:
        return self.limits(np.eye(self.size))

    @cached_property
    def inner_point(self) -> Floats | None:  # type: ignore[override]
        point = self._whole.inner_point
        return None if point is None else point[: self.size]

    def limits(self, target: Floats) -> Floats:
        return self._whole.limits(padded(target, self._whole.size))

    def inner_limits(self, target: Floats) -> tuple[Floats, Floats]:
        return self._whole.inner_limits(padded(target, self._whole.size))

    def ranges(self, model: Model) -> Floats:
        return self._whole.ranges(self._with_draws(model, np.zeros((len(model.inputs), self._draws))))

    def with_wider_errors(self, factor: float) -> "CurveSet | None":
        return SharedCurveSet(self._setup, self._shared, factor)

    def least_error_factor(self) -> tuple[float, str]:
        return self._whole.least_error_factor()
