"""The HTML templates beside this file. They escape every text that they are given."""

from typing import Any

import jinja2

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)


def rendered(template: str, **values: Any) -> str:
    """A template, filled in."""
    return _ENVIRONMENT.get_template(template).render(**values)
