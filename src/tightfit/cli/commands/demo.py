"""`tightfit demo`."""

from pathlib import Path
from typing import Annotated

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
FORMULA = "emf_mV ~ poly(t_degC, 8, raw=True)"


def command(
    save: Annotated[Path | None, typer.Option("--save", help="Also write the table here, as a new CSV file.")] = None,
) -> None:
    """Rebuild a thermocouple table from published constants, and recover them from its rounded rows."""
    import numpy as np

    import tightfit as tf
    from tightfit.reporting import digits

    t = np.arange(-210, 761)
    emf = np.polynomial.polynomial.polyval(t, TYPE_J).round(3)
    if save is not None:
        with save.open("x", encoding="utf-8") as file:
            file.writelines(["t_degC,emf_mV\n", *(f"{a},{b:.3f}\n" for a, b in zip(t, emf, strict=True))])
    table = {"t_degC": t, "emf_mV": emf}
    rounded, gaussian = (tf.fit(FORMULA, table, noise=noise) for noise in (tf.Rounded(step=0.001), tf.Gaussian()))
    boxes = (gaussian.estimate, rounded.estimate, rounded.estimate.worst_case)
    rows = [["", "published", "least squares, joint 95 %", "tightfit, joint 95 %", "tightfit, guaranteed"]]
    for j, name in enumerate(rounded.problem.names):
        rows.append([name, f"{TYPE_J[j]:.7g}", *(digits.interval(box.lower[j], box.upper[j], 2) for box in boxes)])
    widths = [box.upper - box.lower for box in boxes]
    inside = [int(((box.lower <= TYPE_J) & (box.upper >= TYPE_J)).sum()) for box in boxes]
    rows.append(["inside", "", *(f"{count} of {len(TYPE_J)}" for count in inside)])
    rows.append(["width", "", *(f"{np.median(width / widths[0]):.0%}" for width in widths)])
    print(f"NIST's polynomial for a type J thermocouple, rounded to 0.001 mV at {len(t)} temperatures, and fitted:\n")
    print("\n".join(digits.aligned(rows)))
    print(f'\nFor a file of your own: tightfit fit FILE "{FORMULA}" --noise rounded:0.001')
