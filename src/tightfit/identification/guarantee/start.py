"""A first bounded cell, with no prior limits if the record is good enough, and otherwise from stability."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.identification.guarantee.cells import Cell, as_deviations, polytope_of, zonotope_around
from tightfit.identification.guarantee.evidence import OUTWARD, Evidence, Intervals
from tightfit.identification.guarantee.filtered import FilteredEquations
from tightfit.identification.guarantee.prefilter import UnusableFilter
from tightfit.identification.guarantee.zonotope import Zonotope
from tightfit.identification.recursion import spectral_radius, with_poles_within
from tightfit.identification.structure import Structure
from tightfit.sets.polytope import Polytope
from tightfit.solvers.outcomes import UnboundedSet
from tightfit.solvers.strips import Strips

#: Prefilters have the nominal model's poles, drawn in to these radii. The nearer to 1, the more they bring out of a
#: slow plant, and the closer to the nominal model the plant must already be known to be.
#: 0 gives the plain equations.
POLE_RADII = (0.99, 0.96, 0.88, 0.75, 0.5, 0.0)
#: The largest loop gain for which a bound is taken from 1 / (1 − gain), which must stay clear of rounding errors.
LARGEST_LOOP_GAIN = 0.99
#: Up to this order the facets of the stable polynomials have whole coefficients that floating point holds exactly.
HIGHEST_EXACT_ORDER = 50


def prefiltered(evidence: Evidence, known: Intervals, nominal: Floats) -> Iterator[FilteredEquations]:
    """The equations under each usable prefilter, the nominal model's own first."""
    P = evidence.structure.recursion(nominal)
    largest = spectral_radius(P)
    for radius in (np.inf, *(radius for radius in POLE_RADII if radius < largest)):
        with suppress(UnusableFilter):
            yield FilteredEquations(evidence, known, nominal, with_poles_within(P, radius))


def first_cell(evidence: Evidence, nominal: Floats) -> Cell | None:
    """A cell that holds every plant which agrees with the evidence, stable or not; None if none can be proved."""
    for equations in prefiltered(evidence, evidence.outputs, nominal):
        zonotope = _by_small_gain(equations, evidence.prior, None)
        if zonotope is not None:
            return Cell(zonotope, evidence.prior, evidence.outputs)
    return None


def cell_within(evidence: Evidence, nominal: Floats, cuts: Strips) -> Cell | None:
    """A cell that holds every such plant within the `cuts`; None unless they bound the a's, and the record the rest."""
    feedback = evidence.structure.feedback_parameters
    size = len(nominal)
    try:
        lower, upper = Polytope(cuts).limits(np.eye(size)[feedback])
        equations = FilteredEquations(evidence, evidence.outputs, nominal, 0 * evidence.structure.recursion(nominal))
    except (UnboundedSet, UnusableFilter):
        return None
    extent = np.zeros(size)
    extent[feedback] = np.maximum(upper - nominal[feedback], nominal[feedback] - lower) * OUTWARD
    box = Zonotope(np.zeros(size), np.diag(extent), np.zeros(size), np.eye(size), extent)
    zonotope = _by_small_gain(equations, cuts, equations.mismatch(box))
    return None if zonotope is None else Cell(zonotope, cuts, evidence.outputs)


def _by_small_gain(equations: FilteredEquations, cuts: Strips, mismatch: Floats | None) -> Zonotope | None:
    """Bound the deviations z by an argument that scales, unless the record is too weak for it.

    Each row says |X z| <= (start + t) · allowed, where t, the remainder in units of `allowed`, is in proportion to z.
    So z lies in (start + t) K, for K = {|X z| <= allowed}. If the largest t on K is a gain under 1, then
    t <= gain · (start + t), which bounds t and with it z. A `mismatch` that is already known counts as fixed.
    """
    allowed = (equations.radius + equations.fixed + (0.0 if mismatch is None else mismatch)) * OUTWARD
    start = float((1 + np.abs(equations.level) / allowed).max()) * OUTWARD
    # Once they hold zero, the cuts also hold whatever is a fraction of a point within them.
    limits = as_deviations(cuts, equations)
    limits = Strips(limits.rows, limits.y, np.minimum(limits.low, 0.0), np.maximum(limits.high, 0.0))
    try:
        unit = zonotope_around(polytope_of(Strips.between(equations.X, -allowed, allowed), limits), equations)
    except UnboundedSet:
        return None
    unit = unit.symmetric()
    remainder = equations.rounding(unit.extent)
    if mismatch is None:
        remainder += equations.mismatch(unit)
    gain = float((remainder / allowed).max()) * OUTWARD
    if not gain <= LARGEST_LOOP_GAIN:
        return None
    return unit.symmetric(start / (1 - gain)).leading(len(equations.nominal)).moved(equations.nominal)


def stability_limits(structure: Structure) -> Strips | None:
    """A simplex that holds every A with no pole outside the unit circle; None for several outputs, which have none.

    The map z = (1 + s) / (1 − s) takes such an A to a polynomial with no root in the right half-plane, whose
    coefficients cannot be negative. This is the convex hull of the stable polynomials (Fam and Meditch, 1978).
    """
    order = structure.memory
    if len(structure.outputs) > 1 or order > HIGHEST_EXACT_ORDER:
        return None
    images = np.array([(-1) ** lag * np.poly([-1] * (order - lag) + [1] * lag) for lag in range(order + 1)]).T
    rows = np.zeros((order + 1, structure.size))
    rows[:, structure.feedback] = -structure.sign * images[:, 1:]
    return Strips.between(rows, -images[:, 0], np.full(order + 1, np.inf))
