"""From a posterior and a question to an estimate: propose a centre, certify the radius, tighten the box."""

from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from tightfit._utils import checks, progress
from tightfit._utils.arrays import EPS, Floats, down, up
from tightfit.errors import InputError
from tightfit.estimation.certify import holdout
from tightfit.estimation.cloud import Center, Cloud
from tightfit.estimation.estimate import Estimate
from tightfit.estimation.methods import splitting
from tightfit.estimation.methods.base import Method, Sampling, needs_splitting
from tightfit.estimation.question import Question
from tightfit.estimation.scaling import Ball, Scaling
from tightfit.estimation.worst_case import worst_case
from tightfit.posteriors.base import Posterior

#: Plain sampling stops here.
SMALLEST_PLAIN_RISK = 1e-5
_NAMED = {
    "sampling": "base.Sampling",
    "volume": "volume.Volume",
    "spsa": "spsa.SPSA",
    "ellipsoid": "relaxation.InscribedEllipsoid",
    "scenario": "scenario.Scenario",
}


def checked_method(method: Any) -> Method | None:
    """The settings that a name stands for; None for "auto"."""
    if isinstance(method, Method):
        return method
    if not isinstance(method, str) or method not in ("auto", *_NAMED):
        names = checks.listed([f'"{name}"' for name in ("auto", *_NAMED)])
        raise InputError(f"method must be one of {names}, or settings such as tf.SPSA(), not {method!r}.")
    if method == "auto":
        return None
    module, name = _NAMED[method].split(".")
    return getattr(import_module(f"tightfit.estimation.methods.{module}"), name)()


def require_distribution(posterior: Posterior) -> None:
    """Refuse to state a probability about errors that have no law."""
    if not posterior.has_distribution:
        raise InputError("Bounded errors have no law, so there is no probability. Use worst_case(), or Uniform.")


def guaranteed(posterior: Posterior, question: Question) -> Estimate:
    """The worst-case estimate."""
    with progress.task("Finding the guaranteed limits"):
        lower, upper = posterior.limits(question.target)
        middle = np.zeros(len(lower)).clip(lower, upper)
        return worst_case(posterior, question, lower, upper, question.scale, middle)


def probable(
    posterior: Posterior,
    question: Question,
    risk: float,
    confidence: float,
    rng: np.random.Generator,
    method: Method | None = None,
) -> tuple[Estimate, Floats]:
    """The estimate at a risk, and parameters that agree with every reading."""
    require_distribution(posterior)
    if risk < splitting.SMALLEST_RISK:
        raise InputError(f"The smallest risk is {splitting.SMALLEST_RISK:g}. For less, use worst_case().")
    (method or Sampling()).require(posterior, question, risk)
    with progress.task("Estimating"):
        limits = posterior.limits(question.target)
        if method is None and (law := posterior.elliptical) is not None:
            from tightfit.estimation.methods import closed_form

            if closed_form.applies(question):
                units, matrix = closed_form.framed(law, question)
                ball = closed_form.ball(law.law, matrix, question.norm, risk, confidence, rng)
                return _finished(
                    posterior, units, ball, limits, units.anchor, risk, "closed form"
                ), posterior.within_set(law.center)
        method = method or Sampling()
        rng = np.random.default_rng(0) if method.deterministic else rng
        cloud = Cloud(posterior, question, limits, method.first_draws(risk), rng)
        params, split = posterior.representative(cloud.sampler, cloud.points), needs_splitting(cloud, risk)
        if risk < SMALLEST_PLAIN_RISK and not split and not method.deterministic and cloud.matrix.size:
            return _fallback(posterior, cloud, limits, risk, confidence, rng), params
        ball = method.ball(cloud, max(risk, 0.05 * (not cloud.matrix.size)), confidence, rng)
        name = "splitting" if split and isinstance(method, Sampling) else method.name
        return _finished(posterior, cloud, ball, limits, cloud.outward(cloud.mean), risk, name), params


def _finished(
    posterior: Posterior,
    units: Scaling,
    ball: Ball,
    limits: tuple[Floats, Floats],
    mean: Floats,
    risk: float,
    method: str,
) -> Estimate:
    """Leave the units, allow for rounding, and cut the box down to the set."""
    question, (least, most) = units.question, limits
    worst = worst_case(posterior, question, least, most, units.scale, mean)
    floor, bound = ball.certificate.radius_floor * units.unit, min(ball.certificate.risk_bound, risk)
    center = units.outward(ball.center)
    slip = np.linalg.norm((units.rounding_bound + EPS * np.abs(center)) / units.scale, question.norm)
    radius = ball.radius * units.unit + float(slip)
    reach = up(radius * units.scale)
    lower, upper = np.maximum(down(center - reach), least), np.minimum(up(center + reach), most)
    if radius < worst.radius and (lower <= upper).all():
        lower, upper = posterior.tightened(question.target, lower, upper, ball.reached)
    if radius >= worst.radius or (lower > upper).any():
        center, radius, lower, upper, bound = worst.center, worst.radius, least, most, 0.0
    certificate = replace(ball.certificate, risk_bound=bound, radius_floor=min(floor, radius))
    return Estimate(
        center, radius, lower, upper, question.names, risk, units.scale, question.norm, method, certificate, worst
    )


def _fallback(
    posterior: Posterior,
    cloud: Cloud,
    limits: tuple[Floats, Floats],
    risk: float,
    confidence: float,
    rng: np.random.Generator,
) -> Estimate:
    """A safe, larger ball for a risk that draws cannot reach: around the best cube, or else the worst case."""
    question, mean = cloud.question.scaled(cloud.scale), cloud.outward(cloud.mean)
    worst = worst_case(posterior, question, *limits, cloud.scale, mean)
    best, certificate = worst, replace(worst.certificate, radius_floor=0.0)
    if cloud.sampler.confinable or posterior.elliptical is not None:
        cube = probable(posterior, replace(question, norm=np.inf, subspace=None), risk, confidence, rng)[0]
        around = worst_case(None, question, cube.lower, cube.upper, cloud.scale, mean)
        best, certificate = (around, cube.certificate) if around.radius < worst.radius else (best, certificate)
        certificate = replace(certificate, radius_floor=min(cube.certificate.radius_floor, best.radius))
    if best.radius == np.inf:
        raise InputError(f"For this model the smallest risk is {SMALLEST_PLAIN_RISK:g}, as there is no worst case.")
    source = "the guaranteed one" if best is worst else "one around the smallest box at that risk"
    note = f"Draws cannot reach this risk for this question, so the ball is larger than need be: {source}."
    return replace(best, risk=risk, method="fallback", certificate=replace(certificate, note=note), _worst_case=worst)


def mass_outside(
    posterior: Posterior, question: Question, center: Floats, radius: float, rng: np.random.Generator
) -> float:
    """The probability that the target lies outside a given ball."""
    require_distribution(posterior)
    limits = posterior.limits(question.target)
    if (law := posterior.elliptical) is not None:
        from tightfit.estimation.methods import closed_form

        units, matrix = closed_form.framed(law, question)
        if closed_form.applies(question) and np.abs(units.inward(center)).max() < 1e-6:
            return closed_form.mass_outside(law.law, matrix, question.norm, radius / units.unit, rng)
    cloud = Cloud(posterior, question, limits, 4000, rng)
    middle, reach = cloud.inward(center), radius / cloud.unit
    if np.linalg.norm(np.maximum(cloud.upper - middle, middle - cloud.lower), question.norm) <= reach:
        return 0.0
    share, events = holdout.mass_outside(cloud, Center(middle), reach, 2_000_000)
    if events < 100 and needs_splitting(cloud, 0.0):
        return splitting.mass_outside(cloud, middle, reach)
    return share
