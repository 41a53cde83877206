"""Which methods a user's `method=` stands for. The first of them that reaches a job does it."""

from typing import Any

from tightfit._utils import checks
from tightfit.errors import InputError
from tightfit.estimation.methods.base import Method
from tightfit.estimation.methods.closed_form import ClosedForm
from tightfit.estimation.methods.fallback import Fallback
from tightfit.estimation.methods.mixture import MixtureTails
from tightfit.estimation.methods.relaxation import InscribedEllipsoid
from tightfit.estimation.methods.sampling import Sampling, Splitting
from tightfit.estimation.methods.scenario import Scenario
from tightfit.estimation.methods.spsa import SPSA
from tightfit.estimation.methods.volume import Volume

ROUTES: dict[str, tuple[Method, ...]] = {
    "auto": (ClosedForm(), MixtureTails(), Splitting(), Sampling()),
    "sampling": (Splitting(), Sampling()),
    "volume": (Volume(),),
    "spsa": (SPSA(),),
    "ellipsoid": (InscribedEllipsoid(),),
    "scenario": (Scenario(),),
}


def routes_for(method: Any) -> tuple[Method, ...]:
    """The routes for a name or for a method's settings. The last of them reaches every job."""
    if isinstance(method, Method):
        return method, Fallback()
    if isinstance(method, str) and method in ROUTES:
        return *ROUTES[method], Fallback()
    names = checks.listed([f'"{name}"' for name in ROUTES])
    raise InputError(f"method must be one of {names}, or settings such as tf.SPSA(), not {method!r}.")
