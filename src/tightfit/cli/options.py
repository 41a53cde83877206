"""The options that several commands share."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tightfit.errors import InputError

if TYPE_CHECKING:
    from tightfit.noise import Noise

_NOISE = (
    "What is known about the errors: learned[:BOUND], rounded[:STEP], uniform:BOUND, bounded:BOUND or gaussian[:SD]. "
    'A size is a number or a column. A BOUND may also be LOW,HIGH or a datasheet\'s "0.05% of reading + 2 counts".'
)

File = Annotated[str, typer.Argument(metavar="FILE", help="Text, xlsx or Parquet; - for standard input.")]
Formula = Annotated[str, typer.Argument(metavar="FORMULA", help='Such as "y ~ poly(x, 2, raw=True)".')]
NoiseText = Annotated[str, typer.Option("--noise", metavar="KIND[:SIZE]", help=_NOISE)]
Risk = Annotated[float, typer.Option("--risk", help="The probability that the joint limits miss.")]
Where = Annotated[str | None, typer.Option("--where", help='Use only these rows, such as "t <= 760".')]
Bounds = Annotated[
    list[str] | None, typer.Option("--bounds", metavar="NAME=LOW,HIGH", help="Prior limits on a parameter. Repeatable.")
]
Outliers = Annotated[int, typer.Option("--outliers", help="How many rows may be wrong by any amount.")]
SeedNumber = Annotated[int, typer.Option("--seed", help="The seed of the random draws.")]
Predict = Annotated[str | None, typer.Option("--predict", metavar="FILE", help="Also give limits at this file's rows.")]
Inverse = Annotated[
    list[float] | None, typer.Option("--inverse", metavar="READING", help="Also give the input for it. Repeatable.")
]


@dataclass(frozen=True)
class Reading:
    """The options of every command that reads a file."""

    columns: Annotated[
        str | None,
        typer.Option("--columns", metavar="NAMES", help="Name the columns by position, such as t,y or ,,t,y."),
    ] = None
    encoding: Annotated[str | None, typer.Option("--encoding", help="That of a text file, such as shift_jis.")] = None
    sheet: Annotated[str | None, typer.Option("--sheet", help="A workbook's sheet, by name or number.")] = None
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Leave out, and list, the rows that cannot be read.")
    ] = False

    def source(self, file: str) -> Any:
        """The file with these options, to pass on as `data`."""
        from tightfit.tables.options import with_options

        return with_options(file, **vars(self))


def _size(text: str) -> Any:
    from tightfit.noise import Datasheet

    try:
        return float(text)
    except ValueError:
        return Datasheet(text) if re.match(r"[±(\d.]|\+/?-", text) else text


def parsed_noise(text: str) -> "Noise":
    """The noise model that `--noise` names."""
    from tightfit import noise

    kind, _, size = (part.strip() for part in text.partition(":"))
    models = {
        "learned": (noise.Learned, "bound"),
        "rounded": (noise.Rounded, "step"),
        "uniform": (noise.Uniform, "bound"),
        "bounded": (noise.Bounded, "bound"),
        "gaussian": (noise.Gaussian, "sd"),
    }
    if kind.lower() not in models:
        raise InputError(f"--noise must start with one of {', '.join(models)}, not {kind!r}.")
    model, name = models[kind.lower()]
    two_sided = model in (noise.Uniform, noise.Bounded)
    if two_sided and not size:
        raise InputError(f"--noise {kind} needs a bound, such as {kind}:0.5.")
    if re.search(r"(?<![-\d.])\d+,\d", size):
        raise InputError(f"In --noise {text}, the comma may be a decimal one. Use a point; for LOW,HIGH write 0.0,5.0.")
    if two_sided and size.count(",") == 1:
        low, high = (_size(side.strip()) for side in size.split(","))
        return model(low=low, high=high)
    return model(**({name: _size(size)} if size else {}))


def parsed_bounds(texts: list[str] | None) -> dict[str, tuple[float | None, float | None]] | None:
    """The prior limits that `--bounds` gives. A side that is left out has no limit."""
    bounds = {}
    for text in texts or []:
        name, _, sides = text.rpartition("=")
        try:
            low, high = (float(side) if side.strip() else None for side in sides.split(","))
        except ValueError:
            raise InputError(f"--bounds must have the form NAME=LOW,HIGH, not {text!r}.") from None
        if name.strip() in bounds:
            raise InputError(f"--bounds names {name.strip()!r} twice.")
        bounds[name.strip()] = (low, high)
    return bounds or None
