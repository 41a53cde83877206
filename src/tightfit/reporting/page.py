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
from tightfit.reporting.plots import Draw
from tightfit.reporting.summary import Rows
from tightfit.reporting.templates import rendered

#: Figures in inches: as wide as the text of an A4 page, where three fit; and for a phone, where that would be tiny.
PAGE_WIDTH = 6.8
PHONE_WIDTH = 4.0
FIGURE_HEIGHT = 2.8
FIGURE_DPI = 170
#: The blank edge of a figure, in sizes of its type.
FIGURE_PADDING = 0.3
#: A wider axis may have a number at its very end, and half of that needs so many inches.
OVERHANG = 0.35
#: zlib's quickest level. Its usual one takes half as long again.
PNG_COMPRESSION = 1
#: The characters that fit across a phone's screen, and across an A4 page in the usual type.
PHONE_CHARACTERS = 56
PAGE_CHARACTERS = 100
#: With more columns than this, the first would be too narrow for a word in the usual type.
MANY_COLUMNS = 8
#: A table of up to this many rows is kept on one page, with its heading and its notes.
SHORT_ROWS = 16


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

    @property
    def table_class(self) -> str:
        """The classes by which the style sheet lays the table out."""
        header, *body = self.rows
        wrapped = [max(caption.split() or [""], key=len) for caption in header]
        characters = sum(1 + max(map(len, column)) for column in zip(wrapped, *body, strict=True))
        classes = ["narrow" if characters <= PHONE_CHARACTERS else "wide"]
        if characters > PAGE_CHARACTERS:
            classes.append("crowded")
        if len(header) > MANY_COLUMNS:
            classes.append("dense")
        if len(body) <= SHORT_ROWS:
            classes.append("short")
        return " ".join(classes)


@dataclass(frozen=True)
class Page:
    """A report.

    Attributes:
        title, subtitle: its first two lines.
        sections: its body.
        details: what is needed to repeat the result. It comes last, with the software's versions.
        record: the result with every digit, in the types of strict JSON.
        fields: facts that go under the title, such as the instrument and the date.
        identifier: what stands at the foot of each printed page, beside its number.
    """

    title: str
    subtitle: str
    sections: Sequence[Section]
    details: Mapping[str, str]
    record: Any
    fields: Mapping[str, str] = field(default_factory=dict)
    identifier: str = ""

    @property
    def escaped_identifier(self) -> str:
        """For a string in a style sheet. Every character is an escape, so none can end the string."""
        return "".join(f"\\{ord(character):06x}" for character in self.identifier or self.title)


def _images(draw: Draw) -> list[str]:
    """A figure for a page and for a phone, as the text of data addresses. In an image, nothing can run or load.

    Measuring the labels takes as long as drawing them. The two have one height, and so the same labels down the side,
    so the margins that fit the phone's figure serve the other too.
    """
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import TightLayoutEngine

    figure = Figure((PHONE_WIDTH, FIGURE_HEIGHT), dpi=FIGURE_DPI)
    figure.set_layout_engine("none")  # whatever the user's settings of matplotlib say
    canvas = FigureCanvasAgg(figure)
    draw(ax := figure.add_subplot())
    if isinstance(dates := ax.xaxis.get_major_locator(), AutoDateLocator):  # whole dates would overlap on a phone
        ax.xaxis.set_major_formatter(ConciseDateFormatter(dates, dates.tz))

    def address() -> str:
        image = io.BytesIO()
        canvas.print_png(image, metadata={"Software": None}, pil_kwargs={"compress_level": PNG_COMPRESSION})
        return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Tight layout not applied")
        TightLayoutEngine(pad=FIGURE_PADDING).execute(figure)
        narrow = address()
        left = figure.subplotpars.left * PHONE_WIDTH
        right = max((1 - figure.subplotpars.right) * PHONE_WIDTH, OVERHANG)
        figure.set_figwidth(PAGE_WIDTH)
        figure.subplots_adjust(left=left / PAGE_WIDTH, right=1 - right / PAGE_WIDTH)
        return [address(), narrow]


def write_page(path: Any, page: Page) -> None:
    """Write a report. Nothing replaces `path` until the page is complete."""
    made = {
        "Software": ", ".join(f"{name} {version}" for name, version in versions().items()),
        "Written": f"{datetime.datetime.now(datetime.UTC):%Y-%m-%d %H:%M} UTC",
    }
    sections = [*filter(None, page.sections), Section("Technical details", facts={**page.details, **made})]
    record = json.dumps(page.record, indent=1, ensure_ascii=False)
    with replacing(path) as file:
        file.write(rendered("page.html", page=page, sections=sections, images=_images, record=record))
