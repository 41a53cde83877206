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
    record = Record.checked(u, y)
    structure = _polynomial(record, na, nb, nk, offset)
    options = Options(noise, sensor_bound, bounds, constraints, outliers)
    settings = Settings.checked(risk, confidence, rng, scale, method, options._asdict() | {"dt": dt})
    return _fitted(f"ARX(na={na}, nb={nb}, nk={nk})", structure, record, options, dt, settings)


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
    counts = _for_each_input(taps, "taps", record)
    structure = Structure.impulse_response(record, counts, _for_each_input(nk, "nk", record), bool(offset))
    options = Options(noise, None, bounds, constraints, outliers)
    settings = Settings.checked(risk, confidence, rng, scale, method, options._asdict() | {"dt": dt})
    return _fitted(f"FIR(taps={taps}, nk={nk})", structure, record, options, dt, settings)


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
    structure = Structure.state_space(record, bool(offset))
    options = Options(noise, sensor_bound, bounds, constraints, outliers)
    settings = Settings.checked(risk, confidence, rng, scale, method, options._asdict() | {"dt": dt})
    return _fitted("x[k+1] = A x[k] + B u[k]", structure, record, options, dt, settings)


def _polynomial(record: Record, na: Any, nb: Any, nk: Any, offset: Any) -> Structure:
    counts = _for_each_input(nb, "nb", record)
    has_input_terms = sum(counts) > 0 if record.inputs else bool(np.any(nb))
    if has_input_terms != bool(record.inputs):
        raise InputError("With an input u, give nb of at least 1; without one, leave nb out.")
    return Structure.polynomial(record, checks.whole(na, "na"), counts, _for_each_input(nk, "nk", record), bool(offset))


def _for_each_input(value: Any, name: str, record: Record) -> list[int]:
    values = list(value) if np.ndim(value) else [value] * len(record.inputs)
    if len(values) != len(record.inputs):
        raise InputError(f"{name} must be one number, or one for each of the {len(record.inputs)} inputs.")
    return [checks.whole(one, name) for one in values]


def _fitted(
    title: str, structure: Structure, record: Record, options: Options, dt: float, settings: Settings
) -> SystemFit:
    if not checks.vector(dt, "dt", 1, "record")[0] > 0:
        raise InputError(f"dt must be above 0, not {dt!r}.")
    if structure.offset:
        title += " with an offset"
    return SystemFit(Equations(structure, record, options), title, float(dt), settings)
