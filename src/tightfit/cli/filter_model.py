"""The TOML file that states a filter's model, and the sizes of its noise that come from the printed digits."""

import tomllib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tightfit.cli.noise_text import parsed_noise
from tightfit.errors import InputError

if TYPE_CHECKING:
    from tightfit.noise import Noise
    from tightfit.tables.source import Table

NOISES = ("process_noise", "measurement_noise")
_NEEDED = (*NOISES, "initial")
_DYNAMICS = ("A", "B", "C", "D", "G", "A_bound", "B_bound", "transition", "derivatives", "measurement")
_TIMING = ("continuous", "dt", "disturbance", "time")
_OPTIONAL = ("outliers", "bounds", "constraints", "window", "target", "names", "outputs", "inputs")
_KEYS = (*_DYNAMICS, *_NEEDED, *_OPTIONAL, *_TIMING)


def _noise(value: Any, name: str) -> "Noise":
    """Text as for `--noise`, or a table such as {kind = "uniform", bound = [0.1, 0.2]}."""
    from tightfit import noise

    if isinstance(value, str):
        return parsed_noise(value)
    kinds = {"uniform": noise.Uniform, "bounded": noise.Bounded, "rounded": noise.Rounded, "gaussian": noise.Gaussian}
    try:
        return kinds[value.pop("kind")](**value)
    except (AttributeError, KeyError, TypeError):
        raise InputError(
            f'{name} must be like "uniform:0.5" or {{kind = "uniform", bound = [0.1, 0.2]}}, or a list of those.'
        ) from None


def read_model(path: Path) -> dict[str, Any]:
    """The model file's keys, with noise models for its noises, and the columns to read filled in."""
    try:
        model = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{str(path)!r} is not TOML in UTF-8: {error}") from None
    _require_keys(model)
    for key in NOISES:
        given = model[key]
        model[key] = [_noise(each, key) for each in given] if isinstance(given, list) else _noise(given, key)
    model.setdefault("outputs", ["y"])
    has_inputs = "B" in model or "D" in model
    model.setdefault("inputs", ["u"] if has_inputs else [])
    return model


def _require_keys(model: dict[str, Any]) -> None:
    needed = ("measurement",) if "transition" in model or "derivatives" in model else ("A", "C")
    wrong = [f"lacks {key}" for key in (*needed, *_NEEDED) if key not in model]
    wrong += [f"has the unknown key {key!r}" for key in model if key not in _KEYS]
    for key in ("outputs", "inputs"):
        names = model.get(key, [])
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            wrong.append(f"needs a list of column names as {key}")
    if not isinstance(model.get("time", ""), str):
        wrong.append("needs a column's name as time")
    if wrong:
        raise InputError(f"The model {', and '.join(wrong)}. Its keys are {', '.join(_KEYS)}.")


def as_list(noises: Any) -> list["Noise"]:
    """One noise model, or those of a list."""
    return noises if isinstance(noises, list) else [noises]


def with_labels(noises: Any, table: "Table", count: int) -> Any:
    """A noise of `count` components, with a label for each step where a shared error names a column of groups."""
    from tightfit.filtering.noises import by_component

    if not any(model.label_columns for model in as_list(noises)):
        return noises
    # In a list, labels are by step even if there happen to be as many steps as components.
    models = noises if isinstance(noises, list) else by_component(noises, "The noise", count)

    def labelled(part: Any) -> "Noise":
        return replace(part, by=table.frame[part.by], name=part.source_name) if part.label_columns else part

    return [sum(map(labelled, model.parts)) for model in models]


def _shared_with_digits(part: Any, steps: Any) -> "Noise":
    """A shared error stays a datasheet, which limits each row and gives no shape. Its count is the coarsest one."""
    import numpy as np

    if not part.needs_digits:
        return part
    argument = "bound" if part.datasheets else "step"
    step = float(np.nanmax(steps))
    size = replace(part.datasheets[0], step=step) if part.datasheets else step
    return replace(part, noise=replace(part.noise, **{argument: size}))


def with_digits(noises: Any, table: "Table", outputs: list[str]) -> Any:
    """The sensors' noise, with a number for each step where a size comes from the printed digits."""
    import numpy as np

    from tightfit.filtering.noises import by_component

    models = as_list(noises)
    if not any(model.needs_digits for model in models):
        return noises
    if not isinstance(noises, list):
        models = by_component(noises, "measurement_noise", len(outputs))
    if len(models) != len(outputs):
        return models  # for the filter to refuse
    sized = []
    for output, model in zip(outputs, models, strict=True):
        shown = table.frame[output].to_numpy(float)
        missing = np.isnan(shown)
        # The size of a missing reading is never used, so it may be blank too.
        columns = {name: np.where(missing, 1.0, table.frame[name].to_numpy(float)) for name in model.columns}
        steps = table.steps[output] if model.needs_digits else None
        shown = np.where(missing, 1.0, shown)
        parts = [
            _shared_with_digits(part, steps) if part.is_shared else part.resolved(shown, columns, steps)
            for part in model.parts
        ]
        sized.append(sum(parts))
    return sized
