"""From a value and a noise model to an equation: the true value is the one that was read, less its errors."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import EPS, Floats, Ints
from tightfit._utils.labels import printable
from tightfit.errors import InputError
from tightfit.likelihoods.base import Likelihood
from tightfit.noise import Gaussian, Noise, checked_noise
from tightfit.noise.source import Source, sources_of
from tightfit.posteriors.further import spreading_variance, steady_share
from tightfit.results.quantities.equation import Drawn, Equation, Known
from tightfit.results.quantities.variables import NO_ID, Variable, digest, draw_numbers, new_key

#: Each element of a correlated array has a term for each of the others.
MAX_CORRELATED = 200
#: Steps of a rounding are counted up to this, beyond which a double cannot tell them apart.
MOST_STEPS = 2**53


def stated(value: Floats, noise: Noise, name: str | None) -> Equation:
    """For one value, or for a row of them."""
    values = np.atleast_1d(value)
    sources = sources_of(checked_noise(noise).resolved(values), len(values), noise)
    equation = Equation.constant(value)
    for source in sources:
        if not source.is_stated or source.error.radius is not None:
            raise InputError(
                f"A quantity needs errors of a stated size for each value, as in Gaussian(sd=...), and not "
                f"{source.noise}. To learn a size from repeated readings, fit 'y ~ 1' and ask for its quantity."
            )
    for source in sources:
        variable = Variable.of(source, key_of(source))
        if name is not None and variable.label != source.name:  # a shared error keeps a name of its own
            variable = replace(variable, label=printable(name if len(sources) == 1 else f"{name}: {variable.label}"))
        estimate = values - source.error.center if len(sources) == 1 else -source.error.center
        if source.error.root is None:
            repeats = rounding_repeats(source, sources, values, variable.key)
            equation -= error_of(source, variable, estimate, repeats=repeats)
        else:
            equation -= _correlated(source.error, variable, estimate)
    return replace(equation, count=len(values) if value.ndim else None)


def key_of(source: Source) -> str:
    """Its id, or else a new key."""
    return source.noise.id or (NO_ID if source.shared else "") + new_key()


def repeat_label(source: Source, instrument: str) -> Ints:
    """One for all the readings of an instrument that have this source."""
    return np.array([int(digest(instrument, source.name), 16)])


def rounding_repeats(
    source: Source, sources: Iterable[Source], values: Floats, instrument: str
) -> tuple[Ints, Floats] | tuple[()]:
    """The `repeats` and `steady` of a rounding. Values in one step share it, unless the other `sources` spread them."""
    error = source.error
    if source.shared or not error.has_rounding:
        return ()
    spreading = np.zeros(len(values))
    for other in sources:
        if other.error.has_distribution and not (other.shared or other.error.has_rounding):
            spreading += spreading_variance(other.error, np.nan_to_num(other.sd, posinf=0.0))
    steps = np.divide(values, error.high - error.low, out=np.zeros(len(values)), where=error.high > error.low)
    labels = repeat_label(source, instrument) + (steps.round() % MOST_STEPS).astype(np.int64)
    return labels, np.nan_to_num(steady_share(error, spreading))


def error_of(
    source: Source,
    variable: Variable,
    estimate: Floats,
    growth: Floats | float = 1.0,
    numbers: Ints | None = None,
    repeats: tuple[Ints, Floats] | tuple[()] = (),
) -> Equation:
    """A source's error in each row, as center + scale · draw. A learned size has a `growth`."""
    error = source.error
    shared = source.shared
    scale = error.size * growth if shared is None else shared.factors
    limits = _standard_limits(error, scale)
    if shared is not None and shared.each_row and not error.has_distribution:
        variable = replace(variable, key=new_key(), is_shared=False)
    elif shared is not None and numbers is None:
        numbers = draw_numbers(shared.labels)[shared.groups]
    if numbers is None:
        numbers = np.arange(source.count)
    total = _column(error.center)
    if shared is not None and shared.each_row and error.has_distribution:
        # A datasheet limits each row alone, so the guarantee must not take its draw for one.
        total = Equation.of(Known.between(error.center, error.low, error.high))
        limits = np.zeros((1, 2))
    drawn = Drawn(variable, *map(_compact, (numbers, limits, estimate, -scale, *repeats)))
    return replace(total + _column(scale) * Equation.of(drawn), count=source.count)


def _correlated(error: Likelihood, variable: Variable, estimate: Floats) -> Equation:
    """center + root @ draws."""
    if error.count > MAX_CORRELATED:
        raise InputError(f"A quantity takes a covariance of up to {MAX_CORRELATED} values, not {error.count:,}.")
    assert error.root is not None
    variable = replace(variable, noise=Gaussian(sd=1.0))
    total = _column(error.center)
    for k, column in enumerate(error.root.T):
        drawn = Drawn(variable, np.array([k]), np.array([[-np.inf, np.inf]]), estimate, -error.size)
        total += _column(column) * Equation.of(drawn)
    return total


def _standard_limits(error: Likelihood, scale: Floats) -> Floats:
    """Those of each row's draw, rounded outward."""
    ends = np.column_stack([error.low, error.high])
    room = 4 * EPS * (np.abs(ends) + np.abs(error.center)[:, None]) * [-1, 1]
    offsets = ends - error.center[:, None] + room
    return np.sort(np.divide(offsets, scale[:, None], out=np.zeros(ends.shape), where=scale[:, None] != 0), axis=1)


def _compact(values: np.ndarray) -> np.ndarray:
    """One row stands for many that are alike."""
    return np.array(values[:1] if (values == values[:1]).all() else values)


def _column(values: Floats) -> Equation:
    values = _compact(values)
    return Equation.constant(values[0]) if len(values) == 1 else Equation.of(Known.exactly(values))


def checked_numbers(values: object, name: str) -> Floats:
    """One finite number, or a row of them."""
    array = checks.finite(checks.numeric(values, name), name)
    if array.ndim > 1 or not array.size:
        raise InputError(f"{name} must be one number or a row of them, not of shape {array.shape}.")
    return array
