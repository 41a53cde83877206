"""From a posterior and a question to an estimate: propose a centre, certify the radius, tighten the box."""

from dataclasses import replace

import numpy as np

from tightfit.arrays import EPS, Floats, down, up
from tightfit.errors import InputError
from tightfit.methods import holdout, pointwise
from tightfit.methods.center import best_center, first_count
from tightfit.methods.cloud import Center, Cloud
from tightfit.methods.question import Question
from tightfit.methods.worst_case import worst_case
from tightfit.posteriors.base import Posterior
from tightfit.results import Estimate

SMALLEST_RISK = 1e-5


def require_law(posterior: Posterior) -> None:
    """Refuse to state a probability about errors that have no law."""
    if not posterior.has_law:
        raise InputError("Bounded errors have no law, so there is no probability. Use worst_case(), or Uniform.")


def _cloud(posterior: Posterior, question: Question, count: int, rng: np.random.Generator) -> Cloud:
    limits = posterior.limits(question.target)
    return Cloud(posterior.sampler(rng), question, limits, posterior.blur(question.target), count)


def guaranteed(posterior: Posterior, question: Question) -> Estimate:
    """The worst-case estimate."""
    lower, upper = posterior.limits(question.target)
    return worst_case(question, lower, upper, question.scale, np.zeros(len(lower)))


def probable(
    posterior: Posterior, question: Question, risk: float, confidence: float, rng: np.random.Generator
) -> tuple[Estimate, Floats]:
    """The estimate at a risk, and parameters that agree with every reading."""
    require_law(posterior)
    if posterior.elliptical is not None:
        from tightfit.methods import closed_form

        return closed_form.probable(posterior, question, risk, confidence, rng)
    if risk < SMALLEST_RISK:
        raise InputError(f"The smallest risk is {SMALLEST_RISK:g}. For less, use worst_case().")
    least, most = posterior.limits(question.target)
    cloud = Cloud(posterior.sampler(rng), question, (least, most), posterior.blur(question.target), first_count(risk))
    ball = holdout.certify(cloud, best_center(cloud, risk), risk, confidence)

    worst = worst_case(question, least, most, cloud.scale, cloud.outward(cloud.mean))
    certificate = replace(ball.certificate, radius_floor=ball.certificate.radius_floor * cloud.unit)
    center = cloud.outward(ball.center)
    radius = ball.radius * cloud.unit + float(((cloud.blur + EPS * np.abs(center)) / cloud.scale).max())
    if radius >= worst.radius:
        center, radius, lower, upper = worst.center, worst.radius, least, most
        certificate = replace(certificate, risk_bound=0.0, radius_floor=min(certificate.radius_floor, radius))
    else:
        reach = up(radius * cloud.scale)
        lower, upper = down(center - reach).clip(least, most), up(center + reach).clip(least, most)
        lower, upper = posterior.tightened(question.target, lower, upper, ball.reached)
    estimate = Estimate(
        center,
        radius,
        lower,
        upper,
        question.names,
        risk,
        cloud.scale,
        question.norm,
        "sampling",
        certificate,
        worst,
    )
    return estimate, posterior.representative(cloud.sampler, cloud.points)


def mass_outside(
    posterior: Posterior, question: Question, center: Floats, radius: float, rng: np.random.Generator
) -> float:
    """The probability that the target lies outside a given ball."""
    require_law(posterior)
    if posterior.elliptical is not None:
        from tightfit.methods import closed_form

        return closed_form.mass_outside(posterior, question, center, radius, rng)
    cloud = _cloud(posterior, question, 4000, rng)
    middle, reach = cloud.inward(center), radius / cloud.unit
    if np.maximum(cloud.upper - middle, middle - cloud.lower).max() <= reach:
        return 0.0
    return holdout.mass_outside(cloud, Center(middle), reach, 4_000_000)[0]


def band(
    posterior: Posterior, target: Floats, risk: float, confidence: float, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats, Floats]:
    """For each row of the target on its own: limits at the risk, and guaranteed limits."""
    least, most = posterior.limits(target)
    if not risk or not len(target):
        return least, most, least, most
    if posterior.elliptical is not None:
        from tightfit.methods import closed_form

        lower, upper = closed_form.band(posterior, target, risk)
        return lower.clip(least, most), upper.clip(least, most), least, most
    if risk < pointwise.SMALLEST_RISK:
        questions = [Question(row[None], ("",), np.inf, None) for row in target]
        each = [probable(posterior, question, risk, confidence, rng)[0] for question in questions]
        return np.concatenate([e.lower for e in each]), np.concatenate([e.upper for e in each]), least, most
    sampler = posterior.sampler(rng)
    level, matrix = target @ sampler.origin, target @ sampler.basis
    sizes = np.abs(matrix).max(axis=1, initial=1e-300)
    single = (matrix / sizes[:, None]).astype(np.float32)
    low, high = pointwise.pointwise(
        sampler, lambda points, part: single[part] @ points.T, len(target), risk, confidence
    )
    blur = posterior.blur(target) + EPS * (target.shape[1] + 2) * (np.abs(target) @ np.abs(sampler.origin))
    blur += 2e-6 * sizes
    return (
        (level + low * sizes - blur).clip(least, most),
        (level + high * sizes + blur).clip(least, most),
        least,
        most,
    )
