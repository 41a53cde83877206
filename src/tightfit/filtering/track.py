"""What a filter returns."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import InputError
from tightfit.estimation.estimate import Frozen
from tightfit.filtering.noises import StatedNoise
from tightfit.filtering.observer import Refutation, Suspect
from tightfit.filtering.plot import TrackPlot
from tightfit.filtering.state_space import StateSpaceModel
from tightfit.reporting import digits
from tightfit.reporting.columns import COLUMNS, json_number
from tightfit.reporting.page import Page, Section, write_page
from tightfit.reporting.summary import Summary, limit_rows

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

#: A note names this many steps or runs of steps, and counts the rest.
_MOST_LISTED = 6
#: A longer array than any that a model has but for its steps.
_MOST_SHOWN = 100


@dataclass(frozen=True)
class Provenance:
    """How a track was made. Its `kind` is "filtered" or "smoothed", and the last three are its record's."""

    model: StateSpaceModel
    risk: float
    window: int | None
    seed: int
    kind: str
    digest: str
    times: np.ndarray | None
    noise: StatedNoise | None

    @property
    def details(self) -> dict[str, str]:
        """The facts that are needed to repeat it."""
        stated = self.model.arguments()
        details = {name: _shown(value) for name, value in stated.items() if value is not None and "noise" not in name}
        sensors = self.model.measurement_noise if self.noise is None else self.noise
        details["Process and measurement noise"] = f"{self.model.process_noise}; {sensors}"
        details["Track, risk, window, seed"] = f"{self.kind}, {self.risk:g}, {self.window or 'adaptive'}, {self.seed}"
        details["SHA-256 of the numbers read"] = self.digest
        return {name: text for name, text in details.items() if text}


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_shown, value))
    if isinstance(value, np.ndarray):
        if value.ndim > 2 or len(np.atleast_1d(value)) > _MOST_SHOWN:
            return "one for each step"
        return str(value.tolist())
    return "; ".join(value) if isinstance(value, list) else str(value)


def _assumptions(model: StateSpaceModel, risk: float) -> list[str]:
    sentences = ["Every reading that was used agrees with the model and with the readings before it."]
    if model.outliers.count:
        sentences = [
            f"In any run of {checks.counted(model.outliers.steps, 'step')}, "
            f"up to {model.outliers.count} of the readings may be wrong by any amount. The others agree with the model."
        ]
    if not model.has_guarantee:
        sentences = ["The noise has no limits, so there are no guaranteed ones."]
    if risk:
        unshared = " that are not shared" if model.shared else ""
        sentences.append(
            f"The first state is taken to be uniform on its box, and the disturbances and the errors{unshared} to be "
            "independent from step to step, with their stated distributions. The readings were tested against that "
            "at every step."
        )
    return sentences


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
        first_step: the step of the first row.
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
    first_step: int = 0

    @property
    def times(self) -> np.ndarray | None:
        """The time stamp of each row, if the record had them. Dates with a zone are in UTC."""
        return None if self.provenance is None else self.provenance.times

    @property
    def steps(self) -> Ints:
        """The step of each row."""
        return self.first_step + np.arange(len(np.atleast_2d(self.value)))

    @property
    def suspect_sensors(self) -> dict[str, int]:
        """How many suspect readings each sensor gave, with the worst sensor first."""
        return dict(Counter(suspect.sensor for suspect in self.suspects).most_common())

    @property
    def notes(self) -> list[str]:
        """Sentences on the suspect readings, and on when and why the probable limits were widened or left out."""
        notes = []
        for sensor, count in self.suspect_sensors.items():
            steps = checks.listed([step for step, name in self.suspects if name == sensor], _MOST_LISTED)
            readings = "1 suspect reading, at step" if count == 1 else f"{count:,} suspect readings, at steps"
            notes.append(f"The sensor {sensor} gave {readings} {steps}.")
        if self.skipped:
            notes.append(
                "Skipping is no guarantee. The limits hold only if the readings that were kept are right, and the "
                "model is too. If a skipped run follows a sudden move, widen process_noise."
            )
        if self.provenance is not None and self.provenance.model.dynamics.is_uncertain:
            notes.append("A_bound and B_bound have no distribution, so there are only guaranteed limits.")
        if self.refuted:
            notes.append(
                "The readings refute the stated distributions, so the probable limits are widened, at "
                f"{checks.listed([str(run) for run in self.refuted], _MOST_LISTED)}."
            )
        return notes

    def table(self) -> "pd.DataFrame":
        """The value and the four limits, as columns.

        Returns:
            A DataFrame with a row for each step and state. If there are time stamps, its last column is `time`.

        Example:
            >>> import tightfit as tf
            >>> noise = tf.Bounded(bound=0.5)
            >>> tracker = tf.Filter(A=1, C=1, process_noise=noise, measurement_noise=noise, initial=(-9, 9))
            >>> tracker.run([2, 3]).table().shape
            (2, 5)
        """
        import pandas as pd

        index = pd.MultiIndex.from_product([self.steps, self.names], names=["step", "state"])
        table = pd.DataFrame({name: getattr(self, name).ravel() for name in COLUMNS}, index)
        if self.times is not None:
            table["time"] = self.times.repeat(len(self.names))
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
            "first_step": self.first_step,
            "skipped": list(self.skipped),
            "suspects": [suspect._asdict() for suspect in self.suspects],
            "refuted": [run._asdict() for run in self.refuted],
            "notes": self.notes,
            **columns,
        }

    def plot(self, state: str | int = 0, *, ax: "Axes | None" = None, relative: bool = False) -> "Axes":
        """Draw one state with both its bands, its suspect readings, and where the distributions were refuted.

        Args:
            state: its name or its position.
            ax: matplotlib axes; new ones by default. If the bands are too thin to see, new ones get a second panel
                with the `relative` plot.
            relative: draw the limits less the value.

        Returns:
            The axes.

        Example:
            >>> import tightfit as tf
            >>> noise = tf.Bounded(bound=0.5)
            >>> tracker = tf.Filter(A=1, C=1, process_noise=noise, measurement_noise=noise, initial=(-9, 9))
            >>> tracker.run([2, 3]).plot("x0").get_ylabel()
            'x0'
        """
        plot = self._plot_of(state)
        return plot.draw_relative(ax) if relative else plot.draw(ax)

    def _plot_of(self, state: str | int) -> TrackPlot:
        if state not in (*self.names, *range(len(self.names))):
            raise InputError(f"state must be one of {checks.listed(self.names)}, or its position.")
        j = self.names.index(state) if isinstance(state, str) else state
        columns = {name: np.atleast_2d(getattr(self, name))[:, j] for name in COLUMNS}
        return TrackPlot(self.names[j], columns, self.risk, self.steps, self.times, self.suspects, self.refuted)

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
        figures = {}
        for plot in map(self._plot_of, self.names):
            figures[f"The track of {plot.name}."] = plot.draw
            if plot.is_thin:
                figures[f"The limits of {plot.name}, less its value."] = plot.draw_relative
        summary = self._summary()
        assumed = [] if self.provenance is None else _assumptions(self.provenance.model, self.risk)
        sections = [
            Section("Result", summary.rows),
            Section("What the limits mean", sentences=self._meaning()),
            Section("Assumptions and checks", sentences=[*assumed, *summary.sentences]),
            Section("Figures", figures=figures),
        ]
        details = {} if self.provenance is None else self.provenance.details
        last = self.to_dict()["parameters"]
        write_page(path, Page("Filtered state", " ".join(summary.heading), sections, details, last))

    def _meaning(self) -> list[str]:
        meaning = []
        if np.isfinite(self.worst_lower).any() and np.isfinite(self.worst_upper).any():
            meaning.append(
                "The guaranteed limits hold at every step if the model is right and the initial state, the "
                "disturbances and the errors are within their limits. They allow for the computer's rounding."
            )
        if self.risk:
            meaning.append(
                f"At each step all the states lie within their joint limits with a probability of about "
                f"{digits.percent(self.risk)} or more. That comes from random draws, with an allowance for chance."
            )
        return meaning

    def _summary(self) -> Summary:
        value, lower, upper, least, most = (np.atleast_2d(getattr(self, name))[-1] for name in COLUMNS)
        has_several_steps = self.value.ndim == 2 and len(self.value) > 1
        heading = f"The state at the last of {len(self.value):,} steps." if has_several_steps else "The state."
        if self.skipped:
            heading += f" Skipped as impossible: step {checks.listed(self.skipped)}."
        sentences = self.notes
        if self.provenance is not None:
            sentences.append(f"The initial box has {self.provenance.model.initial_in_words()}.")
            sentences += self.provenance.model.shared.sentences()
        return Summary([heading], limit_rows(self.names, value, self.risk, (lower, upper), (least, most)), sentences)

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
