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
    from tightfit.estimation.estimate import Certificate as Certificate
    from tightfit.estimation.estimate import Estimate as Estimate
    from tightfit.estimation.estimate import PointFit as PointFit
    from tightfit.estimation.methods.relaxation import InscribedEllipsoid as InscribedEllipsoid
    from tightfit.estimation.methods.scenario import Scenario as Scenario
    from tightfit.estimation.methods.spsa import SPSA as SPSA
    from tightfit.estimation.methods.volume import Volume as Volume
    from tightfit.estimation.sweep import BoundSweep as BoundSweep
    from tightfit.estimation.tradeoff import Tradeoff as Tradeoff
    from tightfit.filtering.api import Filter as Filter
    from tightfit.filtering.track import Track as Track
    from tightfit.identification.api import arx as arx
    from tightfit.identification.api import fir as fir
    from tightfit.identification.api import oe as oe
    from tightfit.identification.api import state_space as state_space
    from tightfit.identification.envelope import BodeEnvelope as BodeEnvelope
    from tightfit.identification.envelope import Envelope as Envelope
    from tightfit.identification.loops.loop import Loop as Loop
    from tightfit.identification.ranking import orders as orders
    from tightfit.identification.result import SystemFit as SystemFit
    from tightfit.identification.validation import SystemCheck as SystemCheck
    from tightfit.loading import load as load
    from tightfit.noise import Bounded as Bounded
    from tightfit.noise import Datasheet as Datasheet
    from tightfit.noise import Density as Density
    from tightfit.noise import Gaussian as Gaussian
    from tightfit.noise import Learned as Learned
    from tightfit.noise import Rounded as Rounded
    from tightfit.noise import Shared as Shared
    from tightfit.noise import Uniform as Uniform
    from tightfit.noise import UniformBall as UniformBall
    from tightfit.nonlinear.api import curve_fit as curve_fit
    from tightfit.nonlinear.result import CurveFit as CurveFit
    from tightfit.posteriors.feasible.polytope import ConsistencySet as ConsistencySet
    from tightfit.problem import Problem as Problem
    from tightfit.problem import estimate as estimate
    from tightfit.regression.api import fit as fit
    from tightfit.regression.regressor import Regressor as Regressor
    from tightfit.results.budget.table import Budget as Budget
    from tightfit.results.check import Check as Check
    from tightfit.results.comparison import compare as compare
    from tightfit.results.conformity import Conformity as Conformity
    from tightfit.results.fit import Fit as Fit
    from tightfit.results.outputs.fit import OutputsFit as OutputsFit
    from tightfit.results.production.fits import Fits as Fits
    from tightfit.results.quantities.quantity import Quantity as Quantity
    from tightfit.results.quantities.quantity import covariance as covariance
    from tightfit.results.table_fit import TableFit as TableFit

__version__ = "0.3.0"

_MODULES = {
    "errors": (
        "ConvergenceError",
        "InconsistentDataError",
        "InputError",
        "NoiseModelError",
        "TightfitError",
        "UnboundedError",
    ),
    "filtering.api": ("Filter",),
    "filtering.track": ("Track",),
    "loading": ("load",),
    "results.budget.table": ("Budget",),
    "results.check": ("Check",),
    "results.comparison": ("compare",),
    "results.conformity": ("Conformity",),
    "results.fit": ("Fit",),
    "estimation.sweep": ("BoundSweep",),
    "identification.envelope": ("BodeEnvelope", "Envelope"),
    "identification.result": ("SystemFit",),
    "results.table_fit": ("TableFit",),
    "identification.api": ("arx", "fir", "oe", "state_space"),
    "identification.loops.loop": ("Loop",),
    "identification.ranking": ("orders",),
    "identification.validation": ("SystemCheck",),
    "estimation.methods.relaxation": ("InscribedEllipsoid",),
    "estimation.methods.scenario": ("Scenario",),
    "estimation.methods.spsa": ("SPSA",),
    "estimation.tradeoff": ("Tradeoff",),
    "estimation.methods.volume": ("Volume",),
    "noise": ("Bounded", "Datasheet", "Density", "Gaussian", "Learned", "Rounded", "Shared", "Uniform", "UniformBall"),
    "nonlinear.result": ("CurveFit",),
    "nonlinear.api": ("curve_fit",),
    "posteriors.feasible.polytope": ("ConsistencySet",),
    "problem": ("Problem", "estimate"),
    "results.outputs.fit": ("OutputsFit",),
    "results.production.fits": ("Fits",),
    "results.quantities.quantity": ("Quantity", "covariance"),
    "regression.api": ("fit",),
    "regression.regressor": ("Regressor",),
    "estimation.estimate": ("Certificate", "Estimate", "PointFit"),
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
