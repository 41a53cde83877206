"""A filter as plain values, for a saved file. The names and their meanings here are a promise to every later release.

The window is stored as linear stages and the particles as draws. Both are statements about the state, and hold
whichever method later goes on from them. What only steers this method is stored apart, as `progress`. A filter is
just as valid without it, so a release that has another method starts that part afresh.
"""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from tightfit._kernels.window import Stages
from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit._utils.fields import Fields
from tightfit.filtering.belief import Belief
from tightfit.filtering.continuous import checked_intervals
from tightfit.filtering.cursor import Cursor
from tightfit.filtering.dynamics import Drive
from tightfit.filtering.enclosure import Enclosure
from tightfit.filtering.faults import Fault, SensorHistory
from tightfit.filtering.model import Model
from tightfit.filtering.monitor import Monitor
from tightfit.filtering.noises import Noises
from tightfit.filtering.particles import Particles
from tightfit.noise import Noise
from tightfit.noise.plain import noise_from_plain, noise_to_plain

_NOISES = ("process_noise", "measurement_noise")
#: Raise it when `progress` changes its meaning.
_METHOD = 1
#: No filter goes on with fewer particles than this.
_FEWEST_PARTICLES = 64


def _noises_to_plain(noises: Noises) -> Any:
    if isinstance(noises, Noise):
        return noise_to_plain(noises)
    return [noise_to_plain(noise) for noise in noises]


def _noises_from_plain(plain: Any) -> Noises:
    if isinstance(plain, list):
        return [noise_from_plain(part) for part in plain]
    return noise_from_plain(plain)


def model_to_plain(model: Model) -> dict[str, Any]:
    """The arguments of `Filter` that state the model."""
    stated = {name: value for name, value in model.arguments().items() if value is not None}
    return stated | {name: _noises_to_plain(stated[name]) for name in _NOISES}


def model_from_plain(fields: Fields) -> dict[str, Any]:
    """Those arguments again. `Filter` checks them."""
    return dict(fields) | {name: _noises_from_plain(fields[name]) for name in _NOISES}


def cursor_to_plain(cursor: Cursor) -> dict[str, Any]:
    """All that a filter has learned."""
    belief = cursor.belief
    return {
        "step": cursor.step,
        "time": cursor.time,
        "move": cursor.drive and _drive_to_plain(cursor.drive),
        "window": belief.enclosure and _window_to_plain(belief.enclosure),
        "particles": belief.particles and belief.particles.points,
        "progress": {
            "method": _METHOD,
            "stages": belief.stages,
            "readings": belief.readings,
            "unsettled": belief.unsettled,
            "steering": belief.enclosure and _steering_to_plain(belief.enclosure),
            "scouts": [_window_to_plain(scout) | _steering_to_plain(scout) for scout in belief.scouts],
            "tests": asdict(belief.monitor),
            "sensors": asdict(cursor.history),
        },
    }


def cursor_from_plain(fields: Fields, start: Cursor) -> Cursor:
    """The cursor that was saved. `start` is that of a new filter for the same model."""
    time = fields["time"]
    if time is not None:
        time = time.to_numpy() if hasattr(time, "to_numpy") else np.array(time)[()]
    step = fields.whole("step")
    drive = None if fields["move"] is None else _drive(fields.part("move"), start.belief.model)
    belief = replace(_belief(fields, start.belief), stages=step + 1, readings=step)
    cursor = Cursor(belief, start.history, step, drive, time)
    if "progress" in fields and fields.part("progress").get("method") == _METHOD:
        return _with_progress(cursor, fields.part("progress"))
    return cursor


def _belief(fields: Fields, start: Belief) -> Belief:
    enclosure = None
    if start.enclosure is not None and (fields["window"] is not None or start.particles is None):
        enclosure = _window(fields.part("window"), start.enclosure)
    particles = None
    if start.particles is not None:
        particles = Particles(checks.finite(fields.array("particles", start.model.dynamics.states, None), "particles"))
        if particles.count < _FEWEST_PARTICLES:
            raise fields.wrong("particles", f"at least {_FEWEST_PARTICLES} draws")
    return replace(start, enclosure=enclosure, particles=particles)


def _with_progress(cursor: Cursor, fields: Fields) -> Cursor:
    belief = replace(
        cursor.belief,
        monitor=Monitor(**_arrays_like(fields.part("tests"), asdict(cursor.belief.monitor))),
        stages=fields.whole("stages"),
        readings=fields.whole("readings"),
        unsettled=fields.whole("unsettled"),
    )
    if belief.enclosure is not None:
        scouts = tuple(_steered(scout, _window(scout, belief.enclosure)) for scout in fields.parts("scouts"))
        belief = replace(belief, enclosure=_steered(fields.part("steering"), belief.enclosure), scouts=scouts)
    history = SensorHistory(**_arrays_like(fields.part("sensors"), asdict(cursor.history)))
    return replace(cursor, belief=belief, history=history)


def _arrays_like(fields: Fields, like: dict[str, Any]) -> dict[str, Any]:
    return {name: fields.array(name, *array.shape).astype(array.dtype) for name, array in like.items()}


def _drive_to_plain(drive: Drive) -> dict[str, Any]:
    noise = drive.noise and _noises_to_plain(drive.noise.given)
    return {"u": drive.u, "matrices": dict(drive.matrices), "dt": drive.interval, "noise": noise}


def _drive(fields: Fields, model: Model) -> Drive:
    own = model.dynamics.matrices
    return Drive(
        u=checks.finite(fields.array("u", len(model.inputs)), "u"),
        matrices={name: own.checked_for_step(name, value) for name, value in fields.part("matrices").items()},
        interval=None if fields["dt"] is None else float(checked_intervals(fields.number("dt"), "dt")),
        noise=None if fields["noise"] is None else model.process_noise.replaced(_noises_from_plain(fields["noise"])),
    )


def _window_to_plain(enclosure: Enclosure) -> dict[str, Any]:
    return {"steps": enclosure.steps, **enclosure.stages._asdict(), "wrong": enclosure.wrong}


def _steering_to_plain(enclosure: Enclosure) -> dict[str, Any]:
    return {"suspects": enclosure.suspects, "reliance": enclosure.reliance, "effort": enclosure.effort}


def _steered(fields: Fields, enclosure: Enclosure) -> Enclosure:
    suspects = _faults(fields, "suspects", enclosure.model)
    return replace(enclosure, suspects=suspects, reliance=fields.number("reliance"), effort=fields.number("effort"))


def _window(fields: Fields, start: Enclosure) -> Enclosure:
    """Every shape is checked here, since the kernels take them on trust."""
    steps = tuple(checks.whole(step, "A step") for step in fields.items_of("steps"))
    if not steps:
        raise fields.wrong("steps", "a list with a step for each stage")
    arrays: dict[str, Floats] = {}
    for name, like in start.stages._asdict().items():
        array = fields.array(name, len(steps), *like.shape[1:])
        arrays[name] = checks.finite(array, name, allow_infinite=name == "limits").astype(like.dtype)
    wrong = _faults(fields, "wrong", start.model)
    if len(wrong) > start.model.outliers.count:
        raise fields.wrong("wrong", "no more readings than may be outliers")
    return replace(start, stages=Stages._make(arrays.values()), steps=steps, wrong=wrong)


def _faults(fields: Fields, name: str, model: Model) -> tuple[Fault, ...]:
    faults = [Fault(checks.whole(step, name), checks.whole(sensor, name)) for step, sensor in fields.items_of(name)]
    if any(fault.sensor >= len(model.outputs) for fault in faults):
        raise fields.wrong(name, "a list of steps, each with the position of a sensor")
    return tuple(faults)
