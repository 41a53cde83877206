"""What a filter returns."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.estimation.estimate import Frozen
from tightfit.filtering.report import write_report
from tightfit.reporting import digits
from tightfit.reporting.columns import COLUMNS
from tightfit.reporting.plots.bands import plot_bands
from tightfit.reporting.plots.style import Draw


@dataclass(frozen=True, eq=False, repr=False)
class Track(Frozen):
    """The state and its limits: arrays of steps × states, or for a single step, one value for each state.

    Attributes:
        value: the mean; without a law, the middle of the guaranteed box.
        lower, upper: at each step, they hold all the states at once with probability 1 − risk.
        worst_lower, worst_upper: the guaranteed limits.
        risk: 0 if only the guaranteed limits were found, and then both pairs are the same.
        skipped: the steps whose readings contradicted the model and were left out.
    """

    value: Floats
    lower: Floats
    upper: Floats
    worst_lower: Floats
    worst_upper: Floats
    names: tuple[str, ...]
    risk: float
    skipped: tuple[int, ...] = ()
    about: dict[str, str] | None = None

    def table(self) -> Any:
        """A DataFrame with a row for each step and state."""
        import pandas as pd

        steps = range(len(np.atleast_2d(self.value)))
        index = pd.MultiIndex.from_product([steps, self.names], names=["step", "state"])
        table = pd.DataFrame({name: getattr(self, name).ravel() for name in COLUMNS}, index)
        return table if self.value.ndim == 2 else table.droplevel("step")

    def to_dict(self) -> dict[str, Any]:
        """Plain types for strict JSON. "parameters" is the last step, in the form that a fit has."""
        columns = {name: np.atleast_2d(getattr(self, name)).tolist() for name in COLUMNS}
        last = [{"name": name} | {c: columns[c][-1][j] for c in COLUMNS} for j, name in enumerate(self.names)]
        return {"risk": self.risk, "parameters": last, "skipped": list(self.skipped), **columns}

    def plot(self, state: str | int = 0, *, ax: Any = None) -> Any:
        """Draw one state, by name or position, on matplotlib axes, new ones by default, and return them."""
        if state not in (*self.names, *range(len(self.names))):
            raise InputError(f"state must be one of {checks.listed(self.names)}, or its position.")
        j = self.names.index(state) if isinstance(state, str) else state
        columns = {name: np.atleast_2d(getattr(self, name))[:, j] for name in COLUMNS}
        steps = np.arange(len(columns["value"]))
        return plot_bands(steps, columns, self.risk, ("step", self.names[j]), ax, line=len(steps) > 1)

    def report(self, path: Any) -> None:
        """Write one self-contained HTML page. If that fails, an existing file is left as it was."""
        write_report(path, self._heading(), self._rows(), self.risk, self._figures(), self.about or {}, self.to_dict())

    def _figures(self) -> dict[str, Draw]:
        return {f"The track of {name}.": partial(self._draw, name) for name in self.names}

    def _draw(self, name: str, ax: Any) -> None:
        self.plot(name, ax=ax)

    def _rows(self) -> list[list[str]]:
        last = [np.atleast_2d(getattr(self, name))[-1] for name in COLUMNS]
        boxes = {f"joint {digits.percent(self.risk)}": last[1:3]} if self.risk else {}
        return digits.limit_rows(self.names, last[0], boxes | {"guaranteed": last[3:]})

    def _heading(self) -> str:
        skipped = f" Skipped as impossible: step {checks.listed(self.skipped)}." if self.skipped else ""
        return f"The state at the last of {len(self.value):,} steps.{skipped}" if self.value.ndim == 2 else "The state."

    def summary(self) -> str:
        """The last step as text. Limits are rounded outward."""
        return "\n".join([self._heading(), "", *digits.aligned(self._rows())])

    def __repr__(self) -> str:
        return self.summary()
