"""The rows of a formula's fit in a saved file: all of them, or of a very long record, those that matter."""

from dataclasses import replace
from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.fields import Fields
from tightfit.likelihoods.learned.totals import Totals
from tightfit.noise import Noise, noise_from_plain, noise_to_plain
from tightfit.observations.readings import Dropped
from tightfit.observations.reduction import Part, can_reduce
from tightfit.regression.design import Design
from tightfit.regression.rows import WHOLE, PriorLimits, Rows
from tightfit.results.storage.tables import table_to_plain
from tightfit.tables.source import Table


def rows_to_plain(part: Part, table: Table, stated: Noise, outliers: int) -> dict[str, Any]:
    """The stated noise, the table, and for a reduced record, what is remembered of the rows that were dropped."""
    # Errors whose shape was learned from every row would get other limits from a reduced record.
    if len(part.readings.y) > WHOLE and can_reduce(part.noise, outliers) and not stated.template().learns_shape:
        part = part.reduced()
    dropped = part.readings.dropped
    if dropped is None:
        return {"noise": noise_to_plain(stated), "data": table_to_plain(table), "reduced": None}
    # The kept rows' own steps are in their noise. Further readings need only the coarsest.
    coarsest = {name: np.full(len(part.frame), steps.max()) for name, steps in table.steps.items()}
    return {
        "noise": noise_to_plain(part.noise if stated.by_row else stated),
        "data": table_to_plain(replace(table, frame=part.frame, steps=coarsest)),
        "reduced": {
            "count": dropped.count,
            "noise": noise_to_plain(part.noise),
            "keys": dropped.keys,
            "triangle": dropped.triangle,
            "totals": dropped.totals and {"runs": dropped.totals.triangles, "buckets": dropped.totals.bucket_sums},
        },
    }


def _totals(fields: Fields, width: int) -> Totals:
    runs = checks.finite(fields.array("runs", None, width, width), "runs")
    return Totals(runs, checks.finite(fields.array("buckets", None, width), "buckets"))


def part_from_plain(fields: Fields, design: Design, table: Table, stated: Noise, prior: PriorLimits) -> Part:
    """The rows as a problem needs them. They take the same way as when they were first fitted."""
    reduced = None if fields["reduced"] is None else fields.part("reduced")
    rows = Rows.of(design, table, stated if reduced is None else noise_from_plain(reduced["noise"]))
    part = rows.part(prior, table.frame)
    if reduced is None:
        return part
    count, size = rows.X.values.shape
    if reduced.whole("count") < count:
        raise reduced.wrong("count", "at least the number of rows that were kept")
    triangle = checks.finite(reduced.array("triangle", size + 1, size + 1), "triangle")
    totals = None if reduced["totals"] is None else _totals(reduced.part("totals"), size + 2)
    dropped = Dropped(reduced.whole("count"), reduced.array("keys", count), triangle, totals)
    return replace(part, readings=replace(part.readings, dropped=dropped))
