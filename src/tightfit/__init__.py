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
    from tightfit.filtering.filter import Filter as Filter
    from tightfit.filtering.track import Track as Track
    from tightfit.fitting.answers import Check as Check
    from tightfit.fitting.answers import Conformity as Conformity
    from tightfit.fitting.curve import TableFit as TableFit
    from tightfit.fitting.fit import Fit as Fit
    from tightfit.identification.envelope import BodeEnvelope as BodeEnvelope
    from tightfit.identification.envelope import Envelope as Envelope
    from tightfit.identification.front import arx as arx
    from tightfit.identification.front import fir as fir
    from tightfit.identification.front import state_space as state_space
    from tightfit.identification.result import SystemFit as SystemFit
    from tightfit.methods.relaxation import InscribedEllipsoid as InscribedEllipsoid
    from tightfit.methods.scenario import Scenario as Scenario
    from tightfit.methods.spsa import SPSA as SPSA
    from tightfit.methods.sweep import BoundSweep as BoundSweep
    from tightfit.methods.tradeoff import Tradeoff as Tradeoff
    from tightfit.methods.volume import Volume as Volume
    from tightfit.noise import Bounded as Bounded
    from tightfit.noise import Datasheet as Datasheet
    from tightfit.noise import Density as Density
    from tightfit.noise import Gaussian as Gaussian
    from tightfit.noise import Learned as Learned
    from tightfit.noise import Rounded as Rounded
    from tightfit.noise import Uniform as Uniform
    from tightfit.noise import UniformBall as UniformBall
    from tightfit.nonlinear.front import curve_fit as curve_fit
    from tightfit.nonlinear.result import CurveFit as CurveFit
    from tightfit.posteriors.consistency import ConsistencySet as ConsistencySet
    from tightfit.problem import Problem as Problem
    from tightfit.problem import estimate as estimate
    from tightfit.regression.fit import fit as fit
    from tightfit.regression.regressor import Regressor as Regressor
    from tightfit.regression.units import Fits as Fits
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
    "filtering.filter": ("Filter",),
    "filtering.track": ("Track",),
    "fitting.answers": ("Check", "Conformity"),
    "fitting.fit": ("Fit",),
    "methods.sweep": ("BoundSweep",),
    "identification.envelope": ("BodeEnvelope", "Envelope"),
    "identification.result": ("SystemFit",),
    "fitting.curve": ("TableFit",),
    "identification.front": ("arx", "fir", "state_space"),
    "methods.relaxation": ("InscribedEllipsoid",),
    "methods.scenario": ("Scenario",),
    "methods.spsa": ("SPSA",),
    "methods.tradeoff": ("Tradeoff",),
    "methods.volume": ("Volume",),
    "noise": ("Bounded", "Datasheet", "Density", "Gaussian", "Learned", "Rounded", "Uniform", "UniformBall"),
    "nonlinear.result": ("CurveFit",),
    "nonlinear.front": ("curve_fit",),
    "posteriors.consistency": ("ConsistencySet",),
    "problem": ("Problem", "estimate"),
    "regression.units": ("Fits",),
    "regression.fit": ("fit",),
    "regression.regressor": ("Regressor",),
    "results": ("Certificate", "Estimate", "PointFit"),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(set(_HOMES) - {"Regressor"})  # that one needs an extra, and must not break `help` without it


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tightfit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"tightfit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
