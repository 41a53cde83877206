"""Guaranteed and probabilistically optimal estimates when errors are bounded.

The names here are the public interface. Each is imported on first use, to keep start-up short.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tightfit.errors import ConvergenceError as ConvergenceError
    from tightfit.errors import InconsistentDataError as InconsistentDataError
    from tightfit.errors import InputError as InputError
    from tightfit.errors import NoiseModelError as NoiseModelError
    from tightfit.errors import TightfitError as TightfitError
    from tightfit.errors import UnboundedError as UnboundedError
    from tightfit.fitting.fit import Fit as Fit
    from tightfit.methods.tradeoff import Tradeoff as Tradeoff
    from tightfit.noise import Bounded as Bounded
    from tightfit.noise import Rounded as Rounded
    from tightfit.noise import Uniform as Uniform
    from tightfit.posteriors.consistency import ConsistencySet as ConsistencySet
    from tightfit.problem import Problem as Problem
    from tightfit.problem import estimate as estimate
    from tightfit.regression.fit import fit as fit
    from tightfit.results import Certificate as Certificate
    from tightfit.results import Estimate as Estimate
    from tightfit.results import PointFit as PointFit

__version__ = "0.1.0"

_MODULES = {
    "errors": (
        "ConvergenceError",
        "InconsistentDataError",
        "InputError",
        "NoiseModelError",
        "TightfitError",
        "UnboundedError",
    ),
    "fitting.fit": ("Fit",),
    "methods.tradeoff": ("Tradeoff",),
    "noise": ("Bounded", "Rounded", "Uniform"),
    "posteriors.consistency": ("ConsistencySet",),
    "problem": ("Problem", "estimate"),
    "regression.fit": ("fit",),
    "results": ("Certificate", "Estimate", "PointFit"),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tightfit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"tightfit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
