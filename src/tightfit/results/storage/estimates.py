"""The limits on the parameters as plain values. The names here are the file's, whatever the classes call them."""

from collections.abc import Sequence
from typing import Any, cast, get_args

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit._utils.fields import Fields
from tightfit.estimation.estimate import Certificate, Estimate, Kind


def _box_to_plain(box: Estimate) -> dict[str, Any]:
    certificate = box.certificate
    return {
        "lower": box.lower.tolist(),
        "upper": box.upper.tolist(),
        "risk": box.risk,
        "center": box.center.tolist(),
        "scale": box.scale.tolist(),
        "radius": box.radius,
        "method": box.method,
        "certificate": {
            "kind": certificate.kind,
            "risk_bound": certificate.risk_bound,
            "confidence": certificate.confidence,
            "radius_floor": certificate.radius_floor,
            "draws": certificate.draws,
            "effective_draws": certificate.effective_draws,
            "note": certificate.note,
        },
    }


def _certificate_from_plain(fields: Fields) -> Certificate:
    if fields["kind"] not in get_args(Kind):
        raise fields.wrong("kind", "a kind of certificate")
    return Certificate(
        cast(Kind, fields["kind"]),
        fields.number("risk_bound"),
        fields.number("confidence"),
        fields.number("radius_floor"),
        fields.whole("draws"),
        fields.whole("effective_draws"),
        fields.text("note"),
    )


def _box_from_plain(fields: Fields, names: tuple[str, ...], guaranteed: Estimate | None) -> Estimate:
    lower = fields.array("lower", len(names))
    upper = fields.array("upper", len(names))
    if not (lower <= upper).all():
        raise fields.wrong("lower", "at most upper")
    risk = fields.number("risk")
    if not 0 <= risk < 1:
        raise fields.wrong("risk", "at least 0 and under 1")
    return Estimate(
        fields.array("center", len(names)),
        fields.number("radius"),
        lower,
        upper,
        names,
        risk,
        fields.array("scale", len(names)),
        np.inf,  # a fit's ball is always a box
        fields.text("method"),
        _certificate_from_plain(fields.part("certificate")),
        guaranteed,
    )


def estimate_to_plain(estimate: Estimate, params: Floats) -> dict[str, Any]:
    """The parameters with both their boxes. Errors with no distribution have no probable box."""
    return {
        "names": estimate.names,
        "values": params.tolist(),
        "probable": _box_to_plain(estimate) if estimate.risk else None,
        "guaranteed": _box_to_plain(estimate.worst_case),
    }


def estimate_from_plain(fields: Fields, expected: Sequence[str] | None = None) -> tuple[Estimate, Floats]:
    """The estimate and the parameters again. Their names must be those `expected`, if any are."""
    names = tuple(fields.texts("names"))
    if expected is not None and names != tuple(expected):
        raise fields.wrong("names", "those of the model's parameters")
    params = fields.array("values", len(names))
    if not np.isfinite(params).all():
        raise fields.wrong("values", "finite")
    estimate = _box_from_plain(fields.part("guaranteed"), names, None)
    if fields["probable"] is not None:
        estimate = _box_from_plain(fields.part("probable"), names, estimate)
    return estimate, params
