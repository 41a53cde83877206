"""The one report: a self-contained HTML page, made of sections of plain values."""

import base64
import datetime
import io
import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tightfit._utils.files import replacing
from tightfit._utils.versions import versions
from tightfit.reporting.plots.style import Draw
from tightfit.reporting.summary import Rows
from tightfit.reporting.templates import rendered

#: In inches: the width of the text on an A4 page, and a height at which three fit on it.
FIGURE_SIZE = (6.8, 3.0)
FIGURE_DPI = 170


@dataclass(frozen=True)
class Section:
    """A heading and what goes under it, in this order. A section with nothing in it is left off the page.

    Attributes:
        heading: its title.
        rows: a table, with its header first.
        sentences: each is a paragraph.
        facts: values by their names.
        figures: by their captions. Each draws on the axes that it is given.
    """

    heading: str
    rows: Rows = field(default_factory=list)
    sentences: Sequence[str] = ()
    facts: Mapping[str, str] = field(default_factory=dict)
    figures: Mapping[str, Draw] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.rows or self.sentences or self.facts or self.figures)


@dataclass(frozen=True)
class Page:
    """A report.

    Attributes:
        title, subtitle: its first two lines.
        sections: its body.
        details: what is needed to repeat the result. It comes last, with the software's versions.
        record: the result with every digit, in the types of strict JSON.
        fields: facts that go under the title, such as the instrument and the date.
    """

    title: str
    subtitle: str
    sections: Sequence[Section]
    details: Mapping[str, str]
    record: Any
    fields: Mapping[str, str] = field(default_factory=dict)


def _image(draw: Draw) -> str:
    """A figure as the text of a data address. In an image, nothing can run or load."""
    from matplotlib.figure import Figure

    figure = Figure(FIGURE_SIZE, layout="constrained")
    draw(figure.add_subplot())
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(image, format="png", dpi=FIGURE_DPI, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def write_page(path: Any, page: Page) -> None:
    """Write a report. Nothing replaces `path` until the page is complete."""
    made = {
        "Software": ", ".join(f"{name} {version}" for name, version in versions().items()),
        "Written": f"{datetime.datetime.now(datetime.UTC):%Y-%m-%d %H:%M} UTC",
    }
    sections = [*filter(None, page.sections), Section("Technical details", facts={**page.details, **made})]
    record = json.dumps(page.record, indent=1, ensure_ascii=False)
    with replacing(path) as file:
        file.write(rendered("page.html", page=page, sections=sections, image=_image, record=record))
