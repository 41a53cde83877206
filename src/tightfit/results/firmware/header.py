"""The text of a header. No name in its code comes from the data: users' text stays inside comments."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tightfit._utils.labels import printable
from tightfit.errors import InputError
from tightfit.reporting.columns import COLUMNS
from tightfit.results.firmware.arithmetic import statements
from tightfit.results.firmware.cells import Axis, LabelAxis, NumberAxis
from tightfit.results.firmware.export import Export, halvings

WIDTH = 110

_FORWARD = """\
static inline {real} {name}_value({parameters})
{{
    if ({name}_cell({inputs}) < 0) return NAN;
    return {name}_curve({inputs});
}}
"""
_INVERSE = """\
/* Bisection, in a fixed number of steps. */
static inline {real} {name}_value({parameters})
{{
    {real} low = {least}, high = {greatest};
    if ({name}_cell(low{others}) < 0) return NAN;
    const {real} first = {name}_curve(low{others}), last = {name}_curve(high{others});
    const {real} sign = last > first ? 1 : -1;
    if (!(sign * (reading - first) >= -{slack} && sign * (last - reading) >= -{slack})) return NAN;
    for (int step = 0; step < {halvings}; ++step) {{
        const {real} middle = low + (high - low) / 2;
        const {real} gap = sign * ({name}_curve(middle{others}) - reading);
        if (isnan(gap)) return NAN;
        if (gap < 0) low = middle; else high = middle;
    }}
    return low + (high - low) / 2;
}}
"""
_LIMITS = """\
/* The value plus its cell's distance to one of the limits. */
static inline {real} {name}_limit(int side, {parameters})
{{
    static const {real} distances[{cells}][{sides}] = {{
{rows}
    }};
    const {real} value = {name}_value({arguments});
    const int cell = {name}_cell({place});
    if (isnan(value) || cell < 0) return NAN;
    return value + distances[cell][side];
}}
"""
_LIMIT = "static inline {real} {name}_{column}({parameters}) {{ return {name}_limit({side}, {arguments}); }}"


def checked_name(name: str | None, path: Any) -> str:
    """What the functions' names begin with: by default the file's, in the letters that C allows."""
    if name is None:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", Path(str(path)).stem).strip("_")
        return stem if stem[:1].isalpha() else f"curve_{stem}".rstrip("_")
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise InputError(f"name must be an ASCII letter and then letters, digits or underscores, not {name!r}.")
    return name


def comment(paragraphs: Sequence[str]) -> str:
    """Any text as one comment, which it can neither end nor join to the next line by a backslash or a trigraph."""
    lines = []
    for paragraph in paragraphs:
        harmless = re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", printable(paragraph))
        lines += textwrap.wrap(harmless, WIDTH, subsequent_indent="    " * paragraph.startswith(" ")) or [""]
    # A space does not stop a backslash from joining lines, so one at the end gets a full stop.
    lines = [f" * {line}." if line.endswith("\\") else f" * {line}".rstrip() for line in lines]
    return "\n".join(["/*", *lines, " */"])


@dataclass(frozen=True)
class Caption:
    """What the comment at the top says.

    Attributes:
        about: paragraphs on the fit, and on what its limits are of.
        response: the name of what the curve gives.
        units, origins: by the names of columns.
        probability: that of the probable limits, in words; None if they are the guaranteed ones.
    """

    about: list[str]
    response: str
    units: Mapping[str, str]
    origins: Mapping[str, Any]
    probability: str | None

    def of_column(self, name: str) -> str:
        """A column with its unit."""
        if name in self.origins:
            return f"{name} in seconds from {self.origins[name]}"
        return f"{name} in {self.units[name]}" if name in self.units else name

    def of_axis(self, axis: Axis) -> str:
        """An input with the values that it may have."""
        if isinstance(axis, NumberAxis):
            return f"{self.of_column(axis.name)}, from {axis.least:.15g} to {axis.greatest:.15g}"
        codes = [f"{code:.15g} for {label}" for code, label in zip(axis.samples, axis.labels, strict=True)]
        return f"{axis.name}, as {', '.join(codes)}"


def header_text(export: Export, name: str, caption: Caption) -> str:
    """The whole file."""
    precision = export.precision
    real = precision.name
    is_inverse = export.slack is not None
    inputs = {axis.name: f"x{k + 1}" for k, axis in enumerate(export.axes)}
    further = list(inputs.values())[1:]
    arguments = ["reading" if is_inverse else "x1", *further]
    sides = 4 if np.isfinite(export.distances[..., 2:]).any() else 2
    if caption.probability is None:
        sides = 4
    rows = export.distances.reshape(-1, 4)[:, :sides]
    words = {
        "real": real,
        "name": name,
        "inputs": ", ".join(inputs.values()),
        "others": "".join(f", {argument}" for argument in further),
        "arguments": ", ".join(arguments),
        "parameters": ", ".join(f"{real} {argument}" for argument in arguments),
        "place": ", ".join(["value" if is_inverse else "x1", *further]),
        "cells": len(rows),
        "sides": sides,
        "rows": "\n".join(f"        {{{', '.join(map(precision.literal, row))}}}," for row in rows),
    }
    value = _FORWARD.format(**words)
    if export.slack is not None:
        least, greatest = _ends(export.axes[0], export)
        slack = precision.literal(precision.outward(export.slack, 1))
        value = _INVERSE.format(**words, least=least, greatest=greatest, slack=slack, halvings=halvings(precision))
    of_inputs = ", ".join(f"{real} {argument}" for argument in inputs.values())
    parts = [
        comment(_explanation(export, name, caption, arguments, sides)),
        f"#ifndef TIGHTFIT_{name}_H\n#define TIGHTFIT_{name}_H\n\n#include <math.h>\n",
        "#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)",
        '#error "The limits and the NaN of this header need IEEE arithmetic. Compile without -ffast-math."\n#endif\n',
        "/* The fitted curve, with no check of the range. */",
        _function(f"{real} {name}_curve({of_inputs})", statements(export.curve, inputs, precision)),
        "/* The cell of the calibrated range that the inputs are in, or -1. */",
        _function(f"int {name}_cell({of_inputs})", _cell_statements(export, inputs)),
        value,
        _LIMITS.format(**words),
        *(_LIMIT.format(**words, column=column, side=side) for side, column in enumerate(COLUMNS[1 : 1 + sides])),
        "\n#endif\n",
    ]
    return "\n".join(parts)


def _function(signature: str, body: list[str]) -> str:
    return "\n".join([f"static inline {signature}", "{", *(f"    {line}" for line in body), "}\n"])


def _ends(axis: Axis, export: Export) -> tuple[str, str]:
    """Rounded outward, so that the ends themselves are in the range."""
    precision = export.precision
    least, greatest = precision.outward(axis.samples[0], -1), precision.outward(axis.samples[-1], 1)
    return precision.literal(least), precision.literal(greatest)


def _cell_statements(export: Export, inputs: Mapping[str, str]) -> list[str]:
    literal = export.precision.literal
    lines = ["int cell = 0, step;"]
    for axis in export.axes:
        x = inputs[axis.name]
        if isinstance(axis, LabelAxis):
            choices = "".join(f"{x} == {literal(code)} ? {k} : " for k, code in enumerate(axis.samples))
            lines += [f"step = {choices}-1;", "if (step < 0) return -1;", f"cell = {axis.cells} * cell + step;"]
            continue
        least, greatest = _ends(axis, export)
        lines += [
            f"if (!({x} >= {least} && {x} <= {greatest})) return -1;",
            f"step = (int)(({x} - ({least})) * {literal(axis.cells_per_unit)});",
            f"cell = {axis.cells} * cell + (step < {axis.cells} ? step : {axis.cells - 1});",
        ]
    return [*lines, "return cell;"]


def _explanation(export: Export, name: str, caption: Caption, arguments: list[str], sides: int) -> list[str]:
    meanings = [caption.of_axis(axis) for axis in export.axes]
    result = caption.of_column(caption.response)
    if export.slack is not None:
        result, meanings[0] = meanings[0], result
    call = f"({', '.join(arguments)})"
    limits = f"limits at {caption.probability}" if caption.probability else "guaranteed limits"
    return [
        *caption.about,
        "",
        f"  {name}_value{call}: {result}",
        f"  {name}_lower{call}, {name}_upper{call}: its {limits}",
        *[f"  {name}_worst_lower{call}, {name}_worst_upper{call}: its guaranteed limits"] * (sides == 4),
        "",
        *(f"  {argument}: {meaning}" for argument, meaning in zip(arguments, meanings, strict=True)),
        "",
        "Each function gives NaN outside the calibrated range. A limit that is open is infinite. The limits allow for "
        f"the rounding of {export.precision.name}. C99; nothing is allocated and no state is kept.",
    ]
