"""What goes on the page for a filter's track."""

from functools import partial
from typing import TYPE_CHECKING, Any

from tightfit.reporting import digits
from tightfit.reporting.page import Page, Section, write_page

if TYPE_CHECKING:
    from tightfit.filtering.track import Track


def _draw(track: "Track", state: int, ax: Any) -> None:
    track.plot(state, ax=ax)


def write_report(track: "Track", path: Any) -> None:
    """The last state, every state's track, and the model."""
    meaning = [
        "The guaranteed limits hold at every step if the model is right and the initial state, the disturbances "
        "and the errors are within their limits. They allow for the computer's rounding."
    ]
    assumed = ["Every reading that was used agrees with the model and with the readings before it."]
    if track.risk:
        meaning.append(
            f"At each step all the states lie within their joint limits with a probability of about "
            f"{digits.percent(track.risk)} or more. That comes from random draws, with an allowance for chance."
        )
        assumed.append("The initial state, the disturbances and the errors are taken to be independent and uniform.")
    pictures = {f"The track of {name}.": partial(_draw, track, j) for j, name in enumerate(track.names)}
    sections = [
        Section("Result", track._rows()),
        Section("What the limits mean", sentences=meaning),
        Section("Assumptions and checks", sentences=assumed),
        Section("Figures", figures=pictures),
    ]
    record = track.to_dict()["parameters"]
    write_page(path, Page("Filtered state", track._heading(), sections, track._about or {}, record))
