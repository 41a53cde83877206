"""The options that several commands share."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from tightfit.cli.noise_text import parsed_noise
from tightfit.errors import InputError

#: A lower and an upper limit. None stands for no limit on that side.
Sides = tuple[float | None, float | None]

_FILE = "Text, a workbook, Parquet or MATLAB, plain or in gzip; - for standard input."
_NOISE = (
    "What is known about the errors: learned[:BOUND], rounded[:STEP], uniform:BOUND, bounded:BOUND or gaussian[:SD]. "
    "A size is a number, a column or an expression. gaussian:times=x and learned:times=x are in proportion to x. "
    'A BOUND may also be LOW,HIGH or a datasheet\'s "0.05% of reading + 2 counts". '
    "Join several with +. shared:KIND:SIZE is one draw for all rows, and takes :by=COLUMN, :times=COLUMN, "
    ":name=TEXT and :id=TEXT."
)

File = Annotated[str, typer.Argument(metavar="FILE", help=_FILE)]
Formula = Annotated[str, typer.Argument(metavar="FORMULA", help='Such as "y ~ poly(x, 2, raw=True)".')]
Formulas = Annotated[
    list[str],
    typer.Argument(metavar="FORMULA...", help='Such as "y ~ poly(x, 2, raw=True)". Give one for each output.'),
]
NoiseText = Annotated[str, typer.Option("--noise", metavar="KIND[:SIZE]", help=_NOISE)]
OutputNoiseTexts = Annotated[
    list[str] | None,
    typer.Option(
        "--noise",
        metavar="KIND[:SIZE]",
        help=f"{_NOISE} The default is learned. For several outputs, repeat it as OUTPUT=KIND:SIZE.",
    ),
]
InputNoiseTexts = Annotated[
    list[str] | None,
    typer.Option(
        "--input-noise", metavar="NAME=KIND:SIZE", help="The errors of an input, such as x=gaussian:ux. Repeatable."
    ),
]
Risk = Annotated[float, typer.Option("--risk", help="The probability that the joint limits miss.")]
Where = Annotated[str | None, typer.Option("--where", help='Use only these rows, such as "t <= 760".')]
By = Annotated[
    list[str] | None, typer.Option("--by", help="Fit each unit that this column names by itself. Repeatable.")
]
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
    lines: Annotated[
        str | None, typer.Option("--lines", metavar="FIRST:LAST", help="Read only these lines, such as 12:840.")
    ] = None
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Leave out, and list, the rows that cannot be read.")
    ] = False

    def source(self, file: str) -> Any:
        """The file with these options, to pass on as `data`."""
        from tightfit.tables.options import with_options

        return with_options(file, **vars(self))

    def other_source(self, file: str | None) -> Any:
        """A further file, which has a layout of its own and shares only the encoding."""
        return None if file is None else Reading(encoding=self.encoding).source(file)


def parsed_sides(text: str, complaint: str) -> Sides:
    """The limits in "LOW,HIGH". A side that is left out has no limit."""
    try:
        low, high = (float(side) if side.strip() else None for side in text.split(","))
    except ValueError:
        raise InputError(complaint) from None
    return low, high


def parsed_bounds(texts: list[str] | None, option: str = "--bounds") -> dict[str, Sides] | None:
    """The limits that a repeated option gives, each as "NAME=LOW,HIGH"."""
    limits = {}
    for text in texts or []:
        name, _, sides = (part.strip() for part in text.rpartition("="))
        complaint = f"{option} must have the form NAME=LOW,HIGH, not {text!r}."
        if not name:
            raise InputError(complaint)
        if name in limits:
            raise InputError(f"{option} names {name!r} twice.")
        limits[name] = parsed_sides(sides, complaint)
    return limits or None


def parsed_within(text: str | None) -> Sides | list[str] | None:
    """The ends of --within: two numbers, or two dates, which the fit reads as it does those of a file."""
    if text is None:
        return None
    if re.fullmatch(r"\s*\d{4}-\d\d-[^,]*,\s*\d{4}-\d\d-[^,]*", text):
        return [end.strip() for end in text.split(",")]
    return parsed_sides(text, "--within must have the form LOW,HIGH.")


@dataclass(frozen=True)
class InverseOptions:
    """What is said of readings whose inputs are to be found."""

    solve_for: Annotated[
        str | None, typer.Option("--solve-for", metavar="INPUT", help="With --inverse: the input to find, of several.")
    ] = None
    exact: Annotated[bool, typer.Option("--exact", help="With --inverse: the readings have no error.")] = False
    within: Annotated[
        str | None, typer.Option("--within", metavar="LOW,HIGH", help="With --inverse: the inputs to look among.")
    ] = None
    noise: Annotated[
        str | None,
        typer.Option("--noise", metavar="KIND[:SIZE]", help="With --inverse: the readings' errors, if not the fit's."),
    ] = None
    mean_of: Annotated[int, typer.Option("--mean-of", help="With --inverse: each reading is the mean of so many.")] = 1
    shared: Annotated[
        bool,
        typer.Option("--shared", help="With --inverse: the readings have the very shared errors that the fit had."),
    ] = False

    def keywords(self, *, is_inverse: bool) -> dict[str, Any]:
        """The same as arguments of `apply` or `to_c`."""
        if not is_inverse and self != InverseOptions():
            raise InputError("--solve-for, --exact, --within, --noise, --mean-of and --shared need --inverse.")
        if self.exact and self.noise:
            raise InputError("--exact says that the readings have no error, and --noise that they have. Choose one.")
        noise = None if self.noise is None else parsed_noise(self.noise)
        return vars(self) | {"within": parsed_within(self.within), "noise": noise}
