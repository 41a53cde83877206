"""`tf.oe`, `tf.arx`, `tf.fir` and `tf.state_space`.

Each checks its arguments into a `Statement`. `routes.model_for` then picks the way to fit it, by where the noise
enters, and `SystemFit` answers the questions.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Seed
from tightfit.errors import InputError
from tightfit.identification.feedback import require_excitation
from tightfit.identification.model import Statement
from tightfit.identification.model_error.refutation import require_no_missing_dynamics
from tightfit.identification.options import Options
from tightfit.identification.ranking import needs_offset
from tightfit.identification.records import Record
from tightfit.identification.result import SystemFit
from tightfit.identification.routes import model_for
from tightfit.identification.structure import Structure
from tightfit.noise import DEFAULT_NOISE, Noise
from tightfit.results.settings import Settings


def oe(
    *,
    u: Any,
    y: Any,
    na: int,
    nb: Any,
    nk: Any = 1,
    offset: bool | None = None,
    noise: Any = DEFAULT_NOISE,
    input_noise: Noise | Mapping[str, Noise] | None = None,
    sensor_bound: Any = None,
    model_error: float | None = None,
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
    """Fit the output-error model y = B/A u + e, whose noise e is the sensor's. The initial state is unknown.

    Noise with limits gives guaranteed limits on the parameters, with no need for `bounds`.

    Args:
        noise: what is known of e; one model, or a list with one for each output.
        sensor_bound: a further bound on e, which has no distribution. It leaves guaranteed limits only.
        outliers: how many readings of each output may be wrong by any amount.
        u, y, na, nb, nk, offset, input_noise, model_error, dt: as for `arx`, which also names the parameters.
        risk, bounds, constraints, scale, method, confidence, rng: as for `fit`.

    Returns:
        The fitted system.

    Example:
        >>> import numpy as np
        >>> import tightfit as tf
        >>> from scipy.signal import lfilter
        >>> u = np.random.default_rng(0).uniform(-1, 1, 300)
        >>> y = lfilter([0, 1], [1, -0.8], u).round(1)
        >>> fit = tf.oe(u=u, y=y, na=1, nb=1, noise=tf.Rounded(step=0.1))
        >>> fit.table()[["worst_lower", "worst_upper"]].round(2).values.tolist()
        [[-0.8, -0.8], [1.0, 1.0]]
    """
    if u is None:
        raise InputError("oe needs an input u. For a series with none, use arx.")
    record = Record.checked(u, y)
    structure = _polynomial(record, na, nb, nk)
    given = _given(noise, input_noise, sensor_bound, model_error, bounds, constraints, outliers)
    settings = Settings.checked(risk, confidence, rng, scale, method, given | {"dt": dt})
    return _fitted(
        f"OE(na={na}, nb={nb}, nk={nk})", structure, offset, record, given | {"at_sensor": True}, dt, settings
    )


def arx(
    *,
    u: Any = None,
    y: Any,
    na: int,
    nb: Any = 0,
    nk: Any = 1,
    offset: bool | None = None,
    noise: Any = DEFAULT_NOISE,
    input_noise: Noise | Mapping[str, Noise] | None = None,
    sensor_bound: Any = None,
    model_error: float | None = None,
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
    """Fit y[k] + a₁ y[k−1] + … = b₁ u[k−nk] + … + q[k].

    With the default noise the limits hold whether it enters in the equation, at the sensor or both, and the summary
    says which was found. A stated noise is the equation's error q, except that `Rounded` and a `Datasheet` describe
    the sensor, as in `oe`.

    Args:
        u, y: time runs down the rows, with a column for each signal and NaN for a gap. A list of arrays is
            several experiments.
        na, nb, nk: how many a's and b's there are, and the delay. The last two may differ from input to input.
        offset: add a constant to each equation, with a shift for each experiment after the first. By default it is
            added if the noise's size is learned, there are no prior limits, and the record needs one.
        noise: one model, or a list with one for each output.
        input_noise: the errors of the measured inputs, with stated sizes: one model for each of them, or a mapping by
            name, such as `{"u": ...}`. `Shared(..., times="u")` is an error in the gain of that input's sensor.
        sensor_bound: a bound on the error of each measured output, on top of any `noise` with limits. It gives
            guaranteed limits only.
        model_error: the plant is the model plus a system whose impulse response, from each input to each output, sums
            to at most this in magnitude. Above 0 it needs errors with limits, and gives guaranteed limits only. 0 says
            that the orders are right. By default it is learned if the noise's size is, and the probable limits of the
            responses allow for it.
        dt: the time between steps.
        outliers: how many equations of each output may be wrong. One wrong reading spoils na + 1 of them.
        risk, bounds, constraints, scale, method, confidence, rng: as for `fit`.

    Returns:
        The fitted system.

    Example:
        >>> import tightfit as tf
        >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.01))
        >>> fit.params.round(2).to_dict()
        {'a1': -0.5, 'b1': 1.0}
    """
    record = Record.checked(u, y)
    structure = _polynomial(record, na, nb, nk)
    given = _given(noise, input_noise, sensor_bound, model_error, bounds, constraints, outliers)
    settings = Settings.checked(risk, confidence, rng, scale, method, given | {"dt": dt})
    return _fitted(f"ARX(na={na}, nb={nb}, nk={nk})", structure, offset, record, given, dt, settings)


def fir(
    *,
    u: Any,
    y: Any,
    taps: Any,
    nk: Any = 0,
    offset: bool | None = None,
    noise: Any = DEFAULT_NOISE,
    input_noise: Noise | Mapping[str, Noise] | None = None,
    model_error: float | None = None,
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
    """Fit y[k] = h₀ u[k] + h₁ u[k−1] + … + q[k]. With no past outputs in the model, q is also the sensor's error.

    Args:
        taps: how many terms there are; one number, or one for each input.
        nk: the lag of the first.
        u, y, offset, noise, input_noise, model_error, dt, outliers: as for `arx`.
        risk, bounds, constraints, scale, method, confidence, rng: as for `fit`.

    Returns:
        The fitted system.

    Example:
        >>> import tightfit as tf
        >>> fit = tf.fir(u=[1, 0, 2, 1], y=[2, 1, 4, 4], taps=2, noise=tf.Bounded(bound=0.01))
        >>> fit.params.round(1).to_dict()
        {'h0': 2.0, 'h1': 1.0}
    """
    record = Record.checked(u, y)
    counts = _for_each_input(taps, "taps", record)
    structure = Structure.impulse_response(record, counts, _for_each_input(nk, "nk", record))
    given = _given(noise, input_noise, None, model_error, bounds, constraints, outliers)
    settings = Settings.checked(risk, confidence, rng, scale, method, given | {"dt": dt})
    return _fitted(f"FIR(taps={taps}, nk={nk})", structure, offset, record, given, dt, settings)


def state_space(
    *,
    states: Any,
    u: Any = None,
    offset: bool | None = None,
    noise: Any = DEFAULT_NOISE,
    input_noise: Noise | Mapping[str, Noise] | None = None,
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

    Args:
        states: time runs down the rows, with a column for each state.
        u: likewise. It may be one step shorter than the states.
        offset, noise, input_noise, sensor_bound, dt, outliers: as for `arx`.
        risk, bounds, constraints, scale, method, confidence, rng: as for `fit`.

    Returns:
        The fitted system.

    Example:
        >>> import tightfit as tf
        >>> fit = tf.state_space(states=[8, 4, 3, 1.5], u=[0, 1, 0], noise=tf.Bounded(bound=0.01))
        >>> fit.params.round(2).to_dict()
        {'A[0,0]': 0.5, 'B[0,0]': 1.0}
    """
    record = Record.checked(u, states, "states")
    structure = Structure.state_space(record)
    given = _given(noise, input_noise, sensor_bound, None, bounds, constraints, outliers)
    settings = Settings.checked(risk, confidence, rng, scale, method, given | {"dt": dt})
    # Every state is measured, so there are no orders to be wrong.
    given["model_error"] = 0.0
    return _fitted("x[k+1] = A x[k] + B u[k]", structure, offset, record, given, dt, settings)


def _given(
    noise: Any, input_noise: Any, sensor_bound: Any, model_error: Any, bounds: Any, constraints: Any, outliers: Any
) -> dict[str, Any]:
    """The arguments of `Options.checked`, which a report also lists."""
    return {
        "noise": noise,
        "input_noise": input_noise,
        "sensor_bound": sensor_bound,
        "model_error": model_error,
        "bounds": bounds,
        "constraints": constraints,
        "outliers": outliers,
    }


def _polynomial(record: Record, na: Any, nb: Any, nk: Any) -> Structure:
    if len(record.y) == 1 < len(record.outputs):
        raise InputError(f"y has one step of {len(record.outputs)} signals. Time must run down the rows: transpose it.")
    counts = _for_each_input(nb, "nb", record)
    has_input_terms = sum(counts) > 0 if record.inputs else bool(np.any(nb))
    if has_input_terms != bool(record.inputs):
        raise InputError("With an input u, give nb of at least 1; without one, leave nb out.")
    return Structure.polynomial(record, checks.whole(na, "na"), counts, _for_each_input(nk, "nk", record))


def _for_each_input(value: Any, name: str, record: Record) -> list[int]:
    values = list(value) if np.ndim(value) else [value] * len(record.inputs)
    if len(values) != len(record.inputs):
        raise InputError(f"{name} must be one number, or one for each of the {len(record.inputs)} inputs.")
    return [checks.whole(one, name) for one in values]


def _fitted(
    title: str, structure: Structure, offset: Any, record: Record, given: dict[str, Any], dt: Any, settings: Settings
) -> SystemFit:
    if offset is None and given["bounds"] is None and given["constraints"] is None:
        offset = all(Options.checked(structure, **given).learns_size) and needs_offset(structure, record)
    if offset:
        structure = structure.with_offsets(record)
        title += " with an offset"
    statement = Statement.checked(title, structure, record, Options.checked(structure, **given), dt)
    fit = SystemFit(model_for(statement), settings)
    require_excitation(structure, record, statement.options, fit.estimate)
    require_no_missing_dynamics(fit.model, fit.solution)
    return fit
