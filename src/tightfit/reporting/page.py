"""One self-contained page, and a fragment for notebooks."""

import base64
import datetime
import hashlib
import io
import platform
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from tightfit._utils.files import replacing

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)


@dataclass(frozen=True)
class Page:
    """`rows` are a table with its header, `sections` lists of sentences, and `pictures` draw on given axes."""

    title: str
    subtitle: str
    rows: list[list[str]]
    sections: dict[str, list[str]]
    pictures: Mapping[str, Callable[[Any], Any]]
    repeat: dict[str, str]
    record: str


def fingerprint(parts: Iterable[Any]) -> str:
    """A digest of arrays and frames, which does not depend on how their file was saved."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, pd.DataFrame):
            digest.update(pd.util.hash_pandas_object(part, index=False).to_numpy().tobytes())
        elif part is not None:
            digest.update(np.ascontiguousarray(part, "<f8").tobytes())
    return digest.hexdigest()


def _picture(draw: Callable[[Any], Any]) -> str:
    """As the text of a data address. In an image, nothing can run or load."""
    from matplotlib.figure import Figure

    figure, image = Figure((7.5, 3.9), layout="constrained"), io.BytesIO()
    draw(figure.add_subplot())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(image, format="png", dpi=150, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def write_page(path: Any, page: Page) -> None:
    """Nothing replaces `path` until the page is complete."""
    versions = [f"{name} {metadata.version(name)}" for name in ("tightfit", "numpy", "scipy", "numba")]
    made = {
        "Software": ", ".join([*versions, f"Python {platform.python_version()}"]),
        "Written": f"{datetime.datetime.now(datetime.UTC):%Y-%m-%d %H:%M} UTC",
    }
    with replacing(path) as file:
        images = {caption: _picture(draw) for caption, draw in page.pictures.items()}
        file.write(_TEMPLATES.get_template("page.html").render(vars(page), images=images, repeat=page.repeat | made))


def fragment(heading: str, rows: list[list[str]], sentences: list[str]) -> str:
    """A table between its heading and its notes."""
    return _TEMPLATES.get_template("fragment.html").render(heading=heading, rows=rows, sentences=sentences)
