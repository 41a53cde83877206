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
from tightfit._utils.fields import Fields, Since
from tightfit.filtering.belief import Belief
from tightfit.filtering.continuous import checked_intervals
from tightfit.filtering.dynamics import Drive
from tightfit.filtering.horizon import MovingHorizon
from tightfit.filtering.monitor import Monitor
from tightfit.filtering.noises import Noises
from tightfit.filtering.observer import Observer, SensorHistory
from tightfit.filtering.particles import Particles
from tightfit.filtering.state_space import ARGUMENTS, StateSpaceModel
from tightfit.filtering.window import Fault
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


def model_to_plain(model: StateSpaceModel) -> dict[str, Any]:
    """The arguments of `Filter` that state the model."""
    stated = {name: value for name, value in model.arguments().items() if value is not None}
    if "derivatives" in stated:
        stated["derivatives"] = Since(2, stated["derivatives"])
    if model.shared and model.holds_shared:
        stated["shared_states"] = Since(2, model.shared.names)
    return stated | {name: _noises_to_plain(stated[name]) for name in _NOISES}


def model_from_plain(fields: Fields) -> StateSpaceModel:
    """The model again, which checks those arguments."""
    stated = dict(fields) | {name: _noises_from_plain(fields[name]) for name in _NOISES}
    names = stated.pop("shared_states", None)
    if unknown := sorted(set(stated) - set(ARGUMENTS)):
        raise fields.wrong(unknown[0], "left out, since a filter has no such argument")
    return StateSpaceModel(stated, holds_shared=names is not None)


def observer_to_plain(observer: Observer) -> dict[str, Any]:
    """All that a filter has learned."""
    belief = observer.belief
    return {
        "step": observer.step,
        "time": observer.time,
        "move": observer.drive and _drive_to_plain(observer.drive),
        "window": belief.horizon and _window_to_plain(belief.horizon),
        "particles": belief.particles and belief.particles.points,
        "progress": {
            "method": _METHOD,
            "stages": belief.stages,
            "readings": belief.readings,
            "unsettled": belief.unsettled,
            "steering": belief.horizon and _steering_to_plain(belief.horizon),
            "scouts": [_window_to_plain(each) | _steering_to_plain(each) for each in belief.hypotheses],
            "tests": asdict(belief.monitor),
            "sensors": asdict(observer.history),
        },
    }


def observer_from_plain(fields: Fields, start: Observer) -> Observer:
    """The observer that was saved. `start` is that of a new filter for the same model."""
    time = fields["time"]
    if time is not None:
        time = time.to_numpy() if hasattr(time, "to_numpy") else np.array(time)[()]
    step = fields.whole("step")
    drive = None if fields["move"] is None else _drive(fields.part("move"), start.belief.model)
    belief = replace(_belief(fields, start.belief), stages=step + 1, readings=step)
    observer = Observer(belief, start.history, step, drive, time)
    if "progress" in fields and fields.part("progress").get("method") == _METHOD:
        return _with_progress(observer, fields.part("progress"))
    return observer


def _belief(fields: Fields, start: Belief) -> Belief:
    horizon = None
    if start.horizon is not None and (fields["window"] is not None or start.particles is None):
        horizon = _window(fields.part("window"), start.horizon)
    particles = None
    if start.particles is not None:
        particles = Particles(checks.finite(fields.array("particles", start.model.size, None), "particles"))
        if particles.count < _FEWEST_PARTICLES:
            raise fields.wrong("particles", f"at least {_FEWEST_PARTICLES} draws")
    return replace(start, horizon=horizon, particles=particles)


def _with_progress(observer: Observer, fields: Fields) -> Observer:
    belief = replace(
        observer.belief,
        monitor=Monitor(**_arrays_like(fields.part("tests"), asdict(observer.belief.monitor))),
        stages=fields.whole("stages"),
        readings=fields.whole("readings"),
        unsettled=fields.whole("unsettled"),
    )
    if belief.horizon is not None:
        hypotheses = tuple(_steered(each, _window(each, belief.horizon)) for each in fields.parts("scouts"))
        belief = replace(belief, horizon=_steered(fields.part("steering"), belief.horizon), hypotheses=hypotheses)
    history = SensorHistory(**_arrays_like(fields.part("sensors"), asdict(observer.history)))
    return replace(observer, belief=belief, history=history)


def _arrays_like(fields: Fields, like: dict[str, Any]) -> dict[str, Any]:
    return {name: fields.array(name, *array.shape).astype(array.dtype) for name, array in like.items()}


def _drive_to_plain(drive: Drive) -> dict[str, Any]:
    noise = drive.noise and _noises_to_plain(drive.noise.given)
    plain = {"u": drive.u, "matrices": dict(drive.matrices), "dt": drive.interval, "noise": noise}
    if drive.sizes:
        plain["sizes"] = Since(2, {name: float(size) for name, size in drive.sizes.items()})
    return plain


def _drive(fields: Fields, model: StateSpaceModel) -> Drive:
    own = model.dynamics.matrices
    columns = model.process_noise.shared_columns
    sizes = dict.fromkeys(columns, 0.0)  # in a file of release 0.2.0, the move's `noise` has the shared errors too
    if columns and (model.holds_shared or "sizes" in fields):
        sizes = {name: fields.part("sizes").number(name) for name in columns}
    return Drive(
        u=checks.finite(fields.array("u", len(model.inputs)), "u"),
        matrices={name: own.checked_for_step(name, value) for name, value in fields.part("matrices").items()},
        interval=None if fields["dt"] is None else float(checked_intervals(fields.number("dt"), "dt")),
        noise=None if fields["noise"] is None else model.process_noise.replaced(_noises_from_plain(fields["noise"])),
        sizes=sizes,
    )


def _window_to_plain(horizon: MovingHorizon) -> dict[str, Any]:
    return {"steps": horizon.steps, **horizon.stages._asdict(), "wrong": horizon.wrong}


def _steering_to_plain(horizon: MovingHorizon) -> dict[str, Any]:
    return {"suspects": horizon.suspects, "reliance": horizon.reliance, "effort": horizon.effort}


def _steered(fields: Fields, horizon: MovingHorizon) -> MovingHorizon:
    suspects = _faults(fields, "suspects", horizon.model)
    return replace(horizon, suspects=suspects, reliance=fields.number("reliance"), effort=fields.number("effort"))


def _window(fields: Fields, start: MovingHorizon) -> MovingHorizon:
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


def _faults(fields: Fields, name: str, model: StateSpaceModel) -> tuple[Fault, ...]:
    faults = [Fault(checks.whole(step, name), checks.whole(sensor, name)) for step, sensor in fields.items_of(name)]
    if any(fault.sensor >= len(model.outputs) for fault in faults):
        raise fields.wrong(name, "a list of steps, each with the position of a sensor")
    return tuple(faults)
