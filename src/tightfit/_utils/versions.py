"""The versions of the software that a result depends on."""

import platform
from importlib import metadata


def versions() -> dict[str, str]:
    """Each package's version by its name, and Python's."""
    packages = {name: metadata.version(name) for name in ("tightfit", "numpy", "scipy", "numba")}
    return packages | {"Python": platform.python_version()}
