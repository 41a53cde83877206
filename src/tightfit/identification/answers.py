"""How a `SystemFit` makes its gains, envelopes and exported models."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import FEW_ROUNDINGS, Floats
from tightfit.errors import InputError
from tightfit.estimation.bands.drawn import FEWEST_DRAWS
from tightfit.estimation.bands.quantities import Limits, Quantities
from tightfit.identification.envelope import BodeEnvelope, Envelope
from tightfit.identification.errors import ErrorSizes
from tightfit.identification.frequency import Bode, DCGain
from tightfit.identification.model import SystemModel
from tightfit.identification.model_error.plants import Plants
from tightfit.identification.model_error.system import ModelError
from tightfit.identification.records import Record
from tightfit.identification.responses import Simulation
from tightfit.identification.structure import Structure
from tightfit.results.budget.questions import budget_of_parameters
from tightfit.results.budget.sources import Contribution, Contributions
from tightfit.results.budget.table import Budget
from tightfit.results.linearised import jacobian
from tightfit.results.solution import Solution, limits_table

if TYPE_CHECKING:
    from control import LTI

#: What a budget takes for the steady gain.
DC_GAIN = "dc_gain"
#: What it calls the dynamics that the model lacks.
MODEL_ERROR = "model error"
#: The guarantee of a response takes time in proportion to the square of its length.
MOST_VALUES = 20_000
#: The default frequencies, as shares of Nyquist's, where a sampled plant often has a zero.
DEFAULT_FREQUENCIES = (0.001, 0.999, 100)
#: A frequency may pass Nyquist's by this share, for the rounding of the user's own arithmetic.
NYQUIST_TOLERANCE = 1e-12


def _require_inputs(structure: Structure) -> None:
    if not structure.inputs:
        raise InputError("The model has no input, so it has no response to one.")


def require_few(count: int) -> None:
    """Refuse a response with too many values."""
    if count > MOST_VALUES:
        raise InputError(f"A response is limited to {MOST_VALUES:,} values, and this has {count:,}. Ask for fewer.")


def response_labels(name: str, along: Any, **channels: tuple[str, ...]) -> pd.Index:
    """By `along` and then by each kind of channel, without any level that has only one name."""
    levels = {name: along} | {level: names for level, names in channels.items() if len(names) > 1}
    if len(levels) == 1:
        return pd.Index(along, name=name)
    return pd.MultiIndex.from_product(list(levels.values()), names=list(levels))


def holding_value(table: pd.DataFrame) -> pd.DataFrame:
    """The value is the model's own, which the probable plants may all lie to one side of."""
    return table.assign(lower=np.fmin(table["lower"], table["value"]), upper=np.fmax(table["upper"], table["value"]))


def _holding_model(plants: Plants, table: pd.DataFrame) -> pd.DataFrame:
    return table if plants.weights is None else holding_value(table)


def _gain_of(plants: Plants) -> DCGain:
    return DCGain(plants.model.problem.posterior, plants.error, plants.nominal)


def dc_gain(plants: Plants) -> pd.DataFrame:
    """The table of `SystemFit.dc_gain`."""
    structure = plants.model.structure
    _require_inputs(structure)
    index = pd.MultiIndex.from_product([structure.outputs, structure.inputs], names=["output", "input"])
    gain = _gain_of(plants)
    if gain.is_at_pole[0]:
        endless = (np.full(len(index), -np.inf), np.full(len(index), np.inf))
        return limits_table(gain.toward_pole(), endless, endless, index)
    return _holding_model(plants, plants.solution.each(gain, index))


def budget(model: SystemModel, solution: Solution, plants: Callable[[], Plants], quantity: Any) -> Budget:
    """The result of `SystemFit.budget`."""
    structure = model.structure
    if not isinstance(quantity, str | list | tuple | np.ndarray):
        raise InputError(f"A system's budget is for a parameter's name, weights on the parameters, or {DC_GAIN!r}.")
    if not isinstance(quantity, str):
        return budget_of_parameters(model, solution, quantity)
    if not quantity.startswith(DC_GAIN):
        return budget_of_parameters(model, solution, [quantity])
    table = dc_gain(plants())
    names = [f"{DC_GAIN}[{i},{j}]" for i, j in np.ndindex(len(structure.outputs), len(structure.inputs))]
    name = names[0] if quantity == DC_GAIN and len(names) == 1 else quantity.replace(" ", "")
    if name not in names:
        raise InputError(f"There is no {quantity!r}. By output and input, the gains are {checks.listed(names)}.")
    row = names.index(name)
    limits = table.iloc[row]
    if not np.isfinite(limits[["value", "lower", "upper"]]).all():
        raise InputError("The gain may be infinite, as an integrator's is, so it has no budget.")
    own = DCGain(model.problem.posterior, ModelError.within(structure, 0.0), solution.params)
    own_limits = pd.Series(np.array(own.guaranteed())[:, row], ["worst_lower", "worst_upper"])
    sources = Contributions(model, solution).of_gradient(jacobian(own, solution)[row], own_limits)
    sources += _model_error_lines(plants(), row)
    output, input = table.index[row]
    return Budget.of(f"the DC gain from {input} to {output}", None, sources, limits, solution.risk, False)


def _model_error_lines(plants: Plants, row: int) -> list[Contribution]:
    """Its line in the budget of one gain: the root mean square of what it adds, or its bound as a rectangle."""
    if plants.weights is None:
        return [Contribution(MODEL_ERROR, "rectangular", plants.error.bound / 3**0.5)] if plants.error.bound else []
    weights = plants.weights.draw(FEWEST_DRAWS, np.random.default_rng(plants.solution.bands.seed))
    gain = _gain_of(plants)
    added = gain.at(np.c_[np.tile(plants.nominal, (len(weights), 1)), weights]) - gain.at(plants.solution.params)
    size = float(np.sqrt(np.mean(added[:, row] ** 2)))
    own = plants.weights.outputs[row // len(plants.model.structure.inputs)]
    return [Contribution(MODEL_ERROR, "as fitted", size, degrees_of_freedom=own.freedom)] if own else []


def step(plants: Plants, steps: int) -> Envelope:
    """The envelope of `SystemFit.step`."""
    model = plants.model
    solution = plants.solution
    structure = model.structure
    no_offset = np.zeros(structure.size - len(structure.terms))
    outputs = len(structure.outputs)
    inputs = len(structure.inputs)
    _require_inputs(structure)
    require_few(steps * outputs * inputs)
    bands = solution.bands.sharing(inputs)
    tables = []
    for column in range(outputs, outputs + inputs):
        history = np.zeros((structure.order + steps, outputs + inputs))
        history[structure.order :, column] = 1.0
        response = Simulation(model.problem.posterior, plants.error, plants.nominal, history, no_offset)
        tables.append(_holding_model(plants, solution.table(response, None, bands.together)))
    index = response_labels(
        "time", model.statement.dt * np.arange(steps), output=structure.outputs, input=structure.inputs
    )
    return Envelope(pd.concat(tables).sort_index(kind="stable").set_axis(index), solution.risk, "step response")


def simulate(plants: Plants, u: Any, initial: Any) -> Envelope:
    """The envelope of `SystemFit.simulate`."""
    model = plants.model
    solution = plants.solution
    structure = model.structure
    given_steps = 0 if initial is None else structure.order
    record = _history(structure, u, initial)
    times = model.statement.dt * (given_steps + np.arange(len(record.y) - structure.order))
    require_few(len(times) * len(structure.outputs))
    sensor = ErrorSizes.within(record, 0.0) if initial is None else model.errors(record, plants.nominal).sensor
    response = replace(
        simulation_from(model, plants.nominal, record, sensor, structure.constants(record)[0]),
        error=plants.error,
        earlier_inputs=0.0 if initial is None else model.statement.input_reach(record),
    )
    table = solution.together(response, response_labels("time", times, output=structure.outputs))
    return Envelope(_holding_model(plants, table), solution.risk, "simulated output")


def simulation_from(
    model: SystemModel, params: Floats, record: Record, sensor: ErrorSizes, constants: Floats
) -> Simulation:
    """The simulation of the model alone that goes on from a record's first outputs, whose errors are the `sensor`'s."""
    structure = model.structure
    history = np.nan_to_num(record.with_outputs(record.y - sensor.center).signals)
    radii = record.rounding + np.pad(sensor.radius, ((0, 0), (0, len(structure.inputs))))
    return Simulation(
        model.problem.posterior,
        ModelError.within(structure, 0.0),
        params,
        history,
        constants,
        history_radii=radii if radii.any() else None,
        past_errors=partial(_past_errors, model, sensor.size[: structure.order]) if sensor.size.any() else None,
    )


def _past_errors(model: SystemModel, sizes: Floats, count: int) -> Floats:
    steps = np.arange(len(sizes))
    draws = [model.draws.sensor(output, steps, count) for output in range(sizes.shape[1])]
    return sizes[:, :, None] * np.stack(draws, axis=1)


def _history(structure: Structure, u: Any, initial: Any) -> Record:
    """A record whose first `order` rows are the past: the `initial` outputs, or else rest."""
    order = structure.order
    outputs = len(structure.outputs)
    inputs = checks.finite(checks.numeric(u, "u"), "u")
    shape = (*inputs.shape, 1) if inputs.ndim == 1 else inputs.shape
    if len(shape) != 2 or shape[1] != len(structure.inputs) or shape[0] <= (0 if initial is None else order):
        raise InputError(
            f"u has shape {shape}, but needs steps to simulate and {checks.counted(len(structure.inputs), 'column')}."
        )
    record = Record.of_inputs(u if hasattr(u, "shape") else inputs, structure.outputs)
    signals = np.nan_to_num(record.signals)
    rounding = record.rounding.copy()
    if initial is None:
        signals = np.pad(signals, ((order, 0), (0, 0)))
        rounding = np.pad(rounding, ((order, 0), (0, 0)))
    elif order:
        first = checks.vector(
            checks.numeric(initial, "initial").ravel(), "initial", order * outputs, "output at each of the first steps"
        )
        signals[:order, :outputs] = first.reshape(order, outputs)
        rounding[:order, :outputs] = Record.checked(None, np.reshape(initial, (order, outputs))).rounding
    steps = np.arange(len(signals))
    return replace(record, signals=signals, rounding=rounding, ages=steps, index=pd.Index(steps))


def bode(plants: Plants, frequencies: Any) -> BodeEnvelope:
    """The envelopes of `SystemFit.bode`."""
    model = plants.model
    solution = plants.solution
    structure = model.structure
    omega = _checked_frequencies(frequencies, np.pi / model.statement.dt)
    channels = len(structure.outputs) * len(structure.inputs)
    _require_inputs(structure)
    require_few(len(omega) * channels)
    response = Bode(model.problem.posterior, plants.error, plants.nominal, omega * model.statement.dt)

    def probable(asked: Quantities) -> Limits:
        limits = solution.bands.together(asked)
        return limits if plants.weights is None else response.as_discs(limits)

    table = _holding_model(plants, solution.table(response, None, probable))
    at_pole = np.repeat(response.is_at_pole, 2 * channels)
    table.loc[at_pole, ["lower", "upper"]] = [-np.inf, np.inf]
    is_phase = np.arange(len(table)) // channels % 2 == 1
    table.loc[at_pole & ~is_phase, "value"] = np.inf
    index = response_labels("frequency", omega, output=structure.outputs, input=structure.inputs)
    return BodeEnvelope(
        Envelope(table[~is_phase].set_axis(index), solution.risk, "magnitude (dB)"),
        Envelope(table[is_phase].set_axis(index), solution.risk, "phase (degrees)"),
    )


def _checked_frequencies(frequencies: Any, nyquist: float) -> Floats:
    if frequencies is None:
        lowest, highest, count = DEFAULT_FREQUENCIES
        return np.geomspace(nyquist * lowest, nyquist * highest, count)
    omega = checks.vector(frequencies, "frequencies", checks.numeric(frequencies, "frequencies").size, "frequency")
    if not len(omega) or omega[0] < 0 or omega[-1] > nyquist * (1 + NYQUIST_TOLERANCE) or (np.diff(omega) <= 0).any():
        raise InputError(f"frequencies must rise, from 0 or more up to π / dt = {nyquist:g}.")
    return omega


def filter_arguments(model: SystemModel, solution: Solution) -> dict[str, Any]:
    """The observer form, with bounds that hold the guaranteed limits of its entries, or else the joint probable ones.

    The process noise is that of the equations, and an offset is the gain of a last input, which is always 1.
    """
    structure = model.structure
    outputs = len(structure.outputs)
    if model.statement.options.model_error:
        raise InputError("A filter has no states for a model_error, so its guarantee would not hold. Fit without one.")
    if model.learns_model_error:
        raise InputError(
            "The fit allows for dynamics that its model lacks. A filter has no states for those, so its limits would "
            "be too tight. If the orders are right, fit with model_error=0."
        )
    limits = solution.parameters()
    box = limits[["worst_lower", "worst_upper"]].to_numpy().T
    if not np.isfinite(box).all():
        box = limits[["lower", "upper"]].to_numpy().T
    A, B, C, D = structure.matrices(box)
    if D.any():
        raise InputError("A filter has no bound on D, so it cannot take a fit that answers within a step. Use nk=1.")
    G = np.eye(A.shape[-1], outputs)
    inputs = structure.inputs
    if structure.offset:
        B = np.concatenate([B, G @ box.reshape(2, outputs, -1)[:, :, -1:]], axis=-1)
        inputs = (*inputs, "one")

    def interval(name: str, ends: Floats) -> dict[str, Floats]:
        """With no D, each entry is one parameter or a constant."""
        middle = ends.mean(axis=0)
        return {name: middle, f"{name}_bound": np.abs(ends - middle).max(axis=0) * (1 + FEW_ROUNDINGS)}

    arguments = {**interval("A", A), "C": C[0], "G": G, "outputs": structure.outputs}
    return arguments | {**interval("B", B), "inputs": inputs} if inputs else arguments


def plants_to_control(plants: Plants, drawn: Floats) -> "list[LTI]":
    """Each row of plants for python-control. A polynomial with all the poles of a model error would lose its digits."""
    if plants.weights is None:
        return [to_control(plants.model, params) for params in drawn]
    control = checks.optional("control", "control")
    each = zip(*plants.error.matrices(drawn), strict=True)
    return [control.ss(*matrices, plants.model.statement.dt) for matrices in each]


def to_control(model: SystemModel, params: Floats) -> "LTI":
    """One model for python-control."""
    structure = model.structure
    _require_inputs(structure)
    control = checks.optional("control", "control")
    if len(structure.outputs) > 1 or structure.is_state_space:
        return control.ss(*structure.matrices(params), model.statement.dt)
    P, Q = structure.polynomials(params)
    denominator = np.r_[1.0, -P[1:, 0, 0]]
    return control.tf([list(Q[:, 0].T)], [[denominator] * len(structure.inputs)], model.statement.dt)
