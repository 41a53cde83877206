"""The options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tightfit.errors import InputError

if TYPE_CHECKING:
    from tightfit.noise import Noise

File = Annotated[str, typer.Argument(metavar="FILE", help="The data, or - for standard input.")]
NoiseText = Annotated[str, typer.Option("--noise", help="What is known about the errors, such as uniform:0.5.")]
Risk = Annotated[float, typer.Option("--risk", help="The probability that the joint limits miss.")]
Outliers = Annotated[int, typer.Option("--outliers", help="How many rows may be wrong by any amount.")]
SeedNumber = Annotated[int, typer.Option("--seed", help="The seed of the random draws.")]
Json = Annotated[bool, typer.Option("--json", help="Print strict JSON instead of a table.")]
Report = Annotated[Path | None, typer.Option("--report", help="Also write a self-contained HTML page here.")]


def parsed_noise(text: str) -> "Noise":
    """The noise model that `--noise` names."""
    from tightfit import noise

    kind, _, size = text.partition(":")
    models = {
        "bounded": (noise.Bounded, "bound"),
        "uniform": (noise.Uniform, "bound"),
        "rounded": (noise.Rounded, "step"),
        "gaussian": (noise.Gaussian, "sd"),
        "learned": (noise.Learned, "bound"),
    }
    if kind not in models:
        raise InputError(f"--noise must start with one of {', '.join(models)}, not {kind!r}.")
    model, name = models[kind]
    return model(**({name: float(size)} if size else {}))
