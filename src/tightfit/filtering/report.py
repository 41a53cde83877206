"""What goes on the page for a filter's track."""

from typing import Any

from tightfit.reporting import digits
from tightfit.reporting.page import Page, Section, write_page
from tightfit.reporting.plots.style import Draw
from tightfit.reporting.summary import Rows


def write_report(
    path: Any, heading: str, rows: Rows, risk: float, figures: dict[str, Draw], about: dict[str, str], record: Any
) -> None:
    """The last state, every state's track, and the model."""
    meaning = [
        "The guaranteed limits hold at every step if the model is right and the initial state, the disturbances "
        "and the errors are within their limits. They allow for the computer's rounding."
    ]
    assumed = ["Every reading that was used agrees with the model and with the readings before it."]
    if risk:
        meaning.append(
            f"At each step all the states lie within their joint limits with a probability of about "
            f"{digits.percent(risk)} or more. That comes from random draws, with an allowance for chance."
        )
        assumed.append("The initial state, the disturbances and the errors are taken to be independent and uniform.")
    sections = [
        Section("Result", rows),
        Section("What the limits mean", sentences=meaning),
        Section("Assumptions and checks", sentences=assumed),
        Section("Figures", figures=figures),
    ]
    write_page(path, Page("Filtered state", heading, sections, about, record["parameters"]))
