"""`tightfit demo`."""

from pathlib import Path
from typing import Annotated, Any

import typer

#: Type J from −210 to 760 °C, in mV, constant first. NIST ITS-90 Thermocouple Database (SRD 60).
TYPE_J = (
    0.0,
    0.503811878150e-01,
    0.304758369300e-04,
    -0.856810657200e-07,
    0.132281952950e-09,
    -0.170529583370e-12,
    0.209480906970e-15,
    -0.125383953360e-18,
    0.156317256970e-22,
)
LOWEST_DEGC = -210
HIGHEST_DEGC = 760
FORMULA = "emf_mV ~ poly(t_degC, 8, raw=True)"


def command(
    save: Annotated[Path | None, typer.Option("--save", help="Also write the table here, as a new CSV file.")] = None,
) -> None:
    """Rebuild a thermocouple table from published constants, and recover them from its rounded rows."""
    import numpy as np

    import tightfit as tf
    from tightfit.reporting import digits

    temperatures = np.arange(LOWEST_DEGC, HIGHEST_DEGC + 1)
    emf = np.polynomial.polynomial.polyval(temperatures, TYPE_J).round(3)
    if save is not None:
        with save.open("x", encoding="utf-8") as file:
            file.write("t_degC,emf_mV\n")
            file.writelines(f"{t},{reading:.3f}\n" for t, reading in zip(temperatures, emf, strict=True))
    table = {"t_degC": temperatures, "emf_mV": emf}
    rounded = tf.fit(FORMULA, table, noise=tf.Rounded(step=0.001)).estimate
    least_squares = tf.fit(FORMULA, table, noise=tf.Gaussian()).estimate
    print(f"NIST's polynomial for a type J thermocouple, rounded to 0.001 mV at {len(emf)} temperatures, and fitted:\n")
    print("\n".join(digits.aligned(_comparison(least_squares, rounded))))
    print(f'\nFor a file of your own: tightfit fit FILE "{FORMULA}" --noise rounded:0.001')


def _comparison(least_squares: Any, rounded: Any) -> list[list[str]]:
    """Three kinds of limits on each constant, then how many constants each holds, and its width beside the first."""
    import numpy as np

    from tightfit.reporting import digits

    boxes = (least_squares, rounded, rounded.worst_case)
    rows = [["", "published", "least squares, joint 95 %", "tightfit, joint 95 %", "tightfit, guaranteed"]]
    for position, name in enumerate(rounded.names):
        limits = [digits.interval(box.lower[position], box.upper[position], 2) for box in boxes]
        rows.append([name, f"{TYPE_J[position]:.7g}", *limits])
    inside = [np.count_nonzero((box.lower <= TYPE_J) & (box.upper >= TYPE_J)) for box in boxes]
    widths = [box.upper - box.lower for box in boxes]
    rows.append(["inside", "", *(f"{count} of {len(TYPE_J)}" for count in inside)])
    rows.append(["width", "", *(f"{np.median(width / widths[0]):.0%}" for width in widths)])
    return rows
