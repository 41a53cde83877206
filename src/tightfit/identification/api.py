"""`tf.arx`, `tf.fir` and `tf.state_space`."""

from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Seed
from tightfit.errors import InputError
from tightfit.identification.equations import Equations, Options
from tightfit.identification.records import Record
from tightfit.identification.result import SystemFit
from tightfit.identification.structure import Structure
from tightfit.noise import DEFAULT_NOISE
from tightfit.results.settings import Settings

#: A column of the record, a lag, and the start of the parameter's name.
Term = tuple[int, int, str]


def arx(
    *,
    u: Any = None,
    y: Any,
    na: int,
    nb: Any = 0,
    nk: Any = 1,
    offset: bool = False,
    noise: Any = DEFAULT_NOISE,
    sensor_bound: Any = None,
    dt: float = 1.0,
    risk: float = 0.05,
    bounds: Any = None,
    constraints: Any = None,
    outliers: int = 0,
    scale: Any = "auto",
    method: Any = "auto",
    confidence: float = 0.99,
    rng: Seed = 0,
) -> SystemFit:
    """Fit y[k] + a₁ y[k−1] + … = b₁ u[k−nk] + … + q[k]. The noise q is the equation's error, not the sensor's.

    Args:
        u, y: time runs down the rows, with a column for each signal and NaN for a gap. A list of arrays is
            several experiments.
        na, nb, nk: how many a's and b's there are, and the delay. The last two may differ from input to input.
        offset: add a constant to each equation.
        noise: one model, or a list with one for each output.
        sensor_bound: a bound on the error of each measured output. It needs `bounds` on the a's, and gives
            guaranteed limits only. A `noise` with limits is then added to it.
        dt: the time between steps.
        outliers: how many equations of each output may be wrong. One wrong reading spoils na + 1 of them.

    The other options are those of `Problem` and its `estimate`.
    """
    record, na = Record.checked(u, y), checks.whole(na, "na")
    p, counts, delays = len(record.outputs), _each(nb, "nb", record), _each(nk, "nk", record)
    if (sum(counts) > 0) != bool(record.inputs) or (np.any(nb) and u is None):
        raise InputError("With an input u, give nb of at least 1; without one, leave nb out.")
    checks.parameter_count(p * (na * p + sum(counts) + offset))
    terms = [(i, lag, f"a{lag}") for lag in range(1, na + 1) for i in range(p)]
    terms += [(p + j, delays[j] + k, f"b{k + 1}") for j, count in enumerate(counts) for k in range(count)]
    options = Options(noise, sensor_bound, bounds, constraints, outliers)
    settings = Settings.checked(risk, confidence, rng, scale, method, options._asdict() | {"dt": dt})
    return _fitted(f"ARX(na={na}, nb={nb}, nk={nk})", record, terms, -1.0, offset, options, dt, settings)


def fir(
    *,
    u: Any,
    y: Any,
    taps: Any,
    nk: Any = 0,
    offset: bool = False,
    noise: Any = DEFAULT_NOISE,
    dt: float = 1.0,
    risk: float = 0.05,
    bounds: Any = None,
    constraints: Any = None,
    outliers: int = 0,
    scale: Any = "auto",
    method: Any = "auto",
    confidence: float = 0.99,
    rng: Seed = 0,
) -> SystemFit:
    """Fit y[k] = h₀ u[k] + h₁ u[k−1] + … + q[k], with `taps` terms from the lag `nk` on. Here q is the sensor's error.

    The options are those of `arx`.
    """
    record = Record.checked(u, y)
    p, counts, delays = len(record.outputs), _each(taps, "taps", record), _each(nk, "nk", record)
    checks.parameter_count(p * sum(counts))
    terms = [(p + j, lag, f"h{lag}") for j, count in enumerate(counts) for lag in range(delays[j], delays[j] + count)]
    options = Options(noise, None, bounds, constraints, outliers)
    settings = Settings.checked(risk, confidence, rng, scale, method, options._asdict() | {"dt": dt})
    return _fitted(f"FIR(taps={taps}, nk={nk})", record, terms, -1.0, offset, options, dt, settings)


def state_space(
    *,
    states: Any,
    u: Any = None,
    offset: bool = False,
    noise: Any = DEFAULT_NOISE,
    sensor_bound: Any = None,
    dt: float = 1.0,
    risk: float = 0.05,
    bounds: Any = None,
    constraints: Any = None,
    outliers: int = 0,
    scale: Any = "auto",
    method: Any = "auto",
    confidence: float = 0.99,
    rng: Seed = 0,
) -> SystemFit:
    """Fit x[k+1] = A x[k] + B u[k] + q[k] to measured states. The parameters are [A B], row by row.

    The options are those of `arx`. `u` may be one step shorter than the states.
    """
    record = Record.checked(u, states, "states")
    p = len(record.outputs)
    checks.parameter_count(p * (record.signals.shape[1] + offset))
    terms = [(j, 1, "A" if j < p else "B") for j in range(record.signals.shape[1])]
    options = Options(noise, sensor_bound, bounds, constraints, outliers)
    settings = Settings.checked(risk, confidence, rng, scale, method, options._asdict() | {"dt": dt})
    return _fitted("x[k+1] = A x[k] + B u[k]", record, terms, 1.0, offset, options, dt, settings)


def _each(value: Any, name: str, record: Record) -> list[int]:
    values = list(value) if np.ndim(value) else [value] * len(record.inputs)
    if len(values) != len(record.inputs):
        raise InputError(f"{name} must be one number, or one for each of the {len(record.inputs)} inputs.")
    return [checks.whole(one, name) for one in values]


def _fitted(
    model: str,
    record: Record,
    terms: list[Term],
    sign: float,
    offset: bool,
    options: Options,
    dt: float,
    settings: Settings,
) -> SystemFit:
    """A name says which output and signal it joins, wherever there is a choice."""
    if not checks.vector(dt, "dt", 1, "record")[0] > 0:
        raise InputError(f"dt must be above 0, not {dt!r}.")
    p, names = len(record.outputs), []
    for i in range(p):
        for column, _, stem in terms:
            j, choice = (column, p > 1) if column < p else (column - p, len(record.inputs) > 1)
            names.append(f"{stem}[{i},{j}]" if p > 1 or sign > 0 else f"{stem}[{j}]" if choice else stem)
        names += [f"offset[{i}]" if p > 1 else "offset"] * bool(offset)
    structure = Structure(
        record.outputs, record.inputs, tuple(term[:2] for term in terms), sign, bool(offset), tuple(names)
    )
    return SystemFit(
        Equations(structure, record, options), model + " with an offset" * bool(offset), float(dt), settings
    )
