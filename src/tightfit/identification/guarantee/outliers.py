"""A guarantee when up to k readings may be wrong by any amount. Of k + 1 separate stretches, one has none."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.identification.guarantee.evidence import Evidence
from tightfit.identification.guarantee.search import Enclosure, enclosure
from tightfit.solvers.outcomes import EmptySet

#: A suspect is tested on the readings this many times the model's order to either side of it.
WINDOW_ORDERS = 6


def enclosure_with_outliers(evidence: Evidence, nominal: Floats, outliers: int, suspects: Ints) -> Enclosure:
    """As `enclosure`. The `suspects` are steps whose readings look wrong; they only make it tighter.

    A stretch about a suspect that no possible plant explains holds one of the outliers, which leaves fewer for the
    rest of the record.
    """
    kept = np.ones(len(evidence.record.ages), bool)
    rough = _union_of_stretches(evidence, nominal, kept, outliers + 1)
    if not rough.parts:
        return rough
    evidence = replace(evidence, prior=evidence.prior + rough.strips())
    reach = WINDOW_ORDERS * evidence.structure.order
    left = outliers
    for step in suspects[:outliers]:
        window = kept & (np.abs(np.arange(len(kept)) - step) <= reach)
        if kept[step] and _is_refuted(evidence.only(window), nominal):
            kept &= ~window
            left -= 1
    closer = _union_of_stretches(evidence, nominal, kept, left + 1) if left < outliers else rough
    if not closer.parts:
        return rough
    return replace(closer, assumes_stability=rough.assumes_stability or closer.assumes_stability)


def _is_refuted(evidence: Evidence, nominal: Floats) -> bool:
    try:
        enclosure(evidence, nominal, divide=False)
    except EmptySet:
        return True
    return False


def _union_of_stretches(evidence: Evidence, nominal: Floats, kept: Bools, count: int) -> Enclosure:
    """The plants that agree with at least one of `count` equal stretches of the steps that are kept."""
    read = np.flatnonzero(kept & ~np.isnan(evidence.outputs.center).all(axis=1))
    if count > len(read):
        return Enclosure([])
    found = []
    for steps in np.array_split(read, count):
        with suppress(EmptySet):
            found.append(enclosure(evidence.only(np.isin(np.arange(len(kept)), steps)), nominal))
            if not found[-1].parts:
                return Enclosure([])
    if not found:
        raise EmptySet
    return Enclosure([part for one in found for part in one.parts], any(one.assumes_stability for one in found))
