"""What every table of limits holds."""

import math

#: The columns of every table of limits.
COLUMNS = ("value", "lower", "upper", "worst_lower", "worst_upper")


def json_number(value: float) -> float | None:
    """A float for strict JSON, which has no infinity."""
    return float(value) if math.isfinite(value) else None
