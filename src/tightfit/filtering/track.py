"""What a filter returns."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.estimation.estimate import Frozen
from tightfit.filtering.findings import Refutation, Suspect
from tightfit.filtering.report import Provenance, write_report
from tightfit.reporting.columns import COLUMNS, json_number
from tightfit.reporting.plots.bands import plot_bands
from tightfit.reporting.summary import Summary, limit_rows

if TYPE_CHECKING:
    import pandas as pd

#: A note names this many steps or runs of steps, and counts the rest.
_MOST_LISTED = 6


@dataclass(frozen=True, eq=False, repr=False)
class Track(Frozen):
    """The state and its limits: arrays of steps × states, or for a single step, one value for each state.

    Steps are counted from the filter's start.

    Attributes:
        value: the mean; without a distribution, the middle of the guaranteed box.
        lower, upper: at each step, they hold all the states at once with probability 1 − risk.
        worst_lower, worst_upper: the guaranteed limits. They are infinite if the noise has no limits.
        names: those of the states.
        risk: 0 if only the guaranteed limits were found, and then both pairs are the same.
        skipped: the steps at which some reading contradicted the model and was left out.
        suspects: the readings that were skipped or are taken to be outliers, each as (step, sensor).
        refuted: the runs of steps in which the readings refuted the stated distributions, each as
            (first, last, sensor, finding). There the probable limits are widened.
        provenance: how the track was made, for its report.

    Example:
        >>> import tightfit as tf
        >>> noise = tf.Bounded(bound=0.5)
        >>> track = tf.Filter(A=1, C=1, process_noise=noise, measurement_noise=noise, initial=(-9, 9)).run([2, 3.3])
        >>> track.table().round(2)
                    value  lower  upper  worst_lower  worst_upper
        step state
        0    x0      2.0    1.5    2.5          1.5          2.5
        1    x0      2.9    2.8    3.0          2.8          3.0
    """

    value: Floats
    lower: Floats
    upper: Floats
    worst_lower: Floats
    worst_upper: Floats
    names: tuple[str, ...]
    risk: float
    skipped: tuple[int, ...] = ()
    suspects: tuple[Suspect, ...] = ()
    refuted: tuple[Refutation, ...] = ()
    provenance: Provenance | None = None

    @property
    def suspect_sensors(self) -> dict[str, int]:
        """How many suspect readings each sensor gave, with the worst sensor first."""
        return dict(Counter(suspect.sensor for suspect in self.suspects).most_common())

    @property
    def notes(self) -> list[str]:
        """Sentences on the suspect readings, and on when and why the probable limits were widened."""
        notes = []
        for sensor, count in self.suspect_sensors.items():
            steps = checks.listed([step for step, name in self.suspects if name == sensor], _MOST_LISTED)
            readings = "1 suspect reading, at step" if count == 1 else f"{count:,} suspect readings, at steps"
            notes.append(f"The sensor {sensor} gave {readings} {steps}.")
        if self.refuted:
            notes.append(
                "The readings refute the stated distributions, so the probable limits are widened, at "
                f"{checks.listed([str(run) for run in self.refuted], _MOST_LISTED)}."
            )
        return notes

    def table(self) -> "pd.DataFrame":
        """The value and the four limits, as columns.

        Returns:
            A DataFrame with a row for each step and state.

        Example:
            >>> import tightfit as tf
            >>> noise = tf.Bounded(bound=0.5)
            >>> tracker = tf.Filter(A=1, C=1, process_noise=noise, measurement_noise=noise, initial=(-9, 9))
            >>> tracker.run([2, 3]).table().shape
            (2, 5)
        """
        import pandas as pd

        steps = range(len(np.atleast_2d(self.value)))
        index = pd.MultiIndex.from_product([steps, self.names], names=["step", "state"])
        table = pd.DataFrame({name: getattr(self, name).ravel() for name in COLUMNS}, index)
        return table if self.value.ndim == 2 else table.droplevel("step")

    def to_dict(self) -> dict[str, Any]:
        """The track in the plain types of strict JSON, with None for a missing limit.

        Returns:
            The attributes by name. "parameters" is the last step, in the form that a fit has.

        Example:
            >>> import tightfit as tf
            >>> noise = tf.Bounded(bound=0.5)
            >>> tracker = tf.Filter(A=1, C=1, process_noise=noise, measurement_noise=noise, initial=(-9, 9))
            >>> tracker.run([2, 30], skip=True).to_dict()["suspects"]
            [{'step': 1, 'sensor': 'y0'}]
        """
        columns = {
            name: [[json_number(value) for value in row] for row in np.atleast_2d(getattr(self, name)).tolist()]
            for name in COLUMNS
        }
        last = [{"name": name} | {c: columns[c][-1][j] for c in COLUMNS} for j, name in enumerate(self.names)]
        return {
            "risk": self.risk,
            "parameters": last,
            "skipped": list(self.skipped),
            "suspects": [suspect._asdict() for suspect in self.suspects],
            "refuted": [run._asdict() for run in self.refuted],
            "notes": self.notes,
            **columns,
        }

    def plot(self, state: str | int = 0, *, ax: Any = None) -> Any:
        """Draw one state with both its bands.

        Args:
            state: its name or its position.
            ax: matplotlib axes; new ones by default.

        Returns:
            The axes.

        Example:
            >>> import tightfit as tf
            >>> noise = tf.Bounded(bound=0.5)
            >>> tracker = tf.Filter(A=1, C=1, process_noise=noise, measurement_noise=noise, initial=(-9, 9))
            >>> tracker.run([2, 3]).plot("x0").get_ylabel()
            'x0'
        """
        if state not in (*self.names, *range(len(self.names))):
            raise InputError(f"state must be one of {checks.listed(self.names)}, or its position.")
        j = self.names.index(state) if isinstance(state, str) else state
        columns = {name: np.atleast_2d(getattr(self, name))[:, j] for name in COLUMNS}
        steps = np.arange(len(columns["value"]))
        return plot_bands(steps, columns, self.risk, ("step", self.names[j]), ax, line=len(steps) > 1)

    def report(self, path: Any) -> None:
        """Write one self-contained HTML page.

        Args:
            path: where to write. If that fails, an existing file is left as it was.

        Example:
            >>> import tightfit as tf
            >>> noise = tf.Bounded(bound=0.5)
            >>> tracker = tf.Filter(A=1, C=1, process_noise=noise, measurement_noise=noise, initial=(-9, 9))
            >>> tracker.run([2, 3]).report("track.html")
        """
        figures = {f"The track of {name}.": partial(self._draw, name) for name in self.names}
        guaranteed = bool(np.isfinite(self.worst_lower).any() and np.isfinite(self.worst_upper).any())
        write_report(
            path, self._summary(), self.risk, guaranteed, figures, self.provenance, self.to_dict()["parameters"]
        )

    def _draw(self, name: str, ax: Any) -> None:
        self.plot(name, ax=ax)

    def _summary(self) -> Summary:
        value, lower, upper, least, most = (np.atleast_2d(getattr(self, name))[-1] for name in COLUMNS)
        heading = f"The state at the last of {len(self.value):,} steps." if self.value.ndim == 2 else "The state."
        if self.skipped:
            heading += f" Skipped as impossible: step {checks.listed(self.skipped)}."
        return Summary([heading], limit_rows(self.names, value, self.risk, (lower, upper), (least, most)), self.notes)

    def summary(self) -> str:
        """The last step and the notes. Limits are rounded outward.

        Returns:
            The text that printing the track shows.

        Example:
            >>> import tightfit as tf
            >>> noise = tf.Bounded(bound=0.5)
            >>> tracker = tf.Filter(A=1, C=1, process_noise=noise, measurement_noise=noise, initial=(-9, 9))
            >>> tracker.run([2, 3]).summary().splitlines()[0]
            'The state at the last of 2 steps.'
        """
        return self._summary().text()

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self._summary().html()
