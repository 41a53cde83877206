"""A plant under feedback, as the user sees it."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.estimation.bands.limits import within
from tightfit.estimation.bands.quantities import FAR, Limits, Quantities
from tightfit.identification.answers import holding_value, require_few, response_labels
from tightfit.identification.envelope import Envelope
from tightfit.identification.loops import margins
from tightfit.identification.loops.controller import Controller
from tightfit.identification.loops.nyquist import plot_nyquist
from tightfit.identification.loops.plants import UncertainPlant
from tightfit.identification.loops.proof import CellCover, guaranteed_margins, sensitivity_cover
from tightfit.identification.loops.step import LoopStep
from tightfit.reporting import digits, export
from tightfit.reporting.summary import Summary
from tightfit.results.report.cover import Cover, CoverKeywords
from tightfit.results.solution import limits_table

if TYPE_CHECKING:
    from control import TransferFunction
    from matplotlib.axes import Axes

#: A report follows the step for this many time constants of the loop's slowest pole, within these numbers of steps.
TIME_CONSTANTS = 4
REPORTED_STEPS = (20, 1000)

_UNITS = (
    "The gain margin is the factor by which the gain may rise or fall, the phase margin is in degrees, and the delay "
    "margin is in the unit of dt."
)


@dataclass(eq=False)
class Margins(Quantities):
    """The sensitivity peak and the three margins, with the delay in steps."""

    plant: UncertainPlant
    controller: Controller
    #: By the parameters asked about, since the limits and the probability of stability read the same draws.
    _found: dict[bytes, Floats] = field(default_factory=dict, repr=False)

    def at(self, params: Floats) -> Floats:
        key = params.tobytes()
        if key not in self._found:
            self._found[key] = margins.margins_of(self.plant.at(params), self.controller)
        return self._found[key].reshape(*params.shape[:-1], -1)

    def nominal(self) -> Floats:
        """Those of the fitted plant."""
        return margins.margins_of(self.plant.fitted, self.controller)[0]

    @cached_property
    def cover(self) -> CellCover | None:
        """The proof, if there is one."""
        plants = self.plant.set
        return sensitivity_cover(plants, self.controller) if plants else None

    def guaranteed(self) -> Limits:
        return guaranteed_margins(self.cover)


class Loop:
    """A fitted plant with a controller in negative feedback. `feedback` and `tune` return one.

    Attributes:
        gains: from `tune`, those of kp + ki / s + kd s / (1 + filter_time s). Otherwise it is empty.
        risk: that of each pair of probable limits; 0 if there are only guaranteed ones.

    Example:
        >>> import tightfit as tf
        >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
        >>> fit.feedback(0.5).proved_stable, fit.feedback(1.6).proved_stable
        (True, False)
    """

    def __init__(self, plant: UncertainPlant, controller: Controller, gains: dict[str, float] | None = None) -> None:
        self._plant = plant
        self._controller = controller
        self._margins = Margins(plant, controller)
        self.gains = gains or {}
        self.risk = plant.solution.risk

    @property
    def controller(self) -> "TransferFunction":
        """The controller that was judged, for python-control, in discrete time."""
        rows = self._controller.fractions()
        numerators, denominators = ([[entry[side] for entry in row] for row in rows] for side in (0, 1))
        return checks.optional("control", "control").tf(numerators, denominators, self._plant.dt)

    @property
    @one_blas_thread
    def proved_stable(self) -> bool:
        """Whether the loop is proved stable for every plant that agrees with the record. False proves nothing."""
        return self._margins.cover is not None

    def probability_stable(self) -> float:
        """How probable it is that the loop is stable.

        Returns:
            1 if that is proved, and otherwise a lower limit on the probability, at the fit's confidence.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Uniform(bound=0.01))
            >>> round(fit.feedback(1.5).probability_stable(), 1)
            0.5
        """
        if not self.proved_stable and not self.risk:
            raise InputError("The loop is not proved stable, and a fit with guaranteed limits only has no probability.")
        return self._probability

    @cached_property
    @one_blas_thread
    def _probability(self) -> float:
        if self.proved_stable:
            return 1.0
        finite_peak = np.array([FAR, np.inf, np.inf, np.inf])
        return max(self._plant.bands.chance_within(self._margins, -finite_peak, finite_peak)[0], 0.0)

    def _limits(self, quantities: Margins | LoopStep, index: pd.Index, *, jointly: bool) -> pd.DataFrame:
        limits = guaranteed = quantities.guaranteed()
        if self._plant.is_drawn:
            bands = self._plant.bands
            limits = within((bands.together if jointly else bands.each)(quantities), guaranteed)
        return holding_value(limits_table(quantities.nominal(), limits, guaranteed, index))

    @cached_property
    @one_blas_thread
    def _table(self) -> pd.DataFrame:
        table = self._limits(self._margins, pd.Index(margins.NAMES, name="name"), jointly=False)
        table.loc["delay_margin"] *= self._plant.dt
        return table

    def table(self) -> pd.DataFrame:
        """The margins, each with limits of its own. An unstable loop has an infinite peak, and margins of 0.

        Returns:
            The five usual columns for `sensitivity_peak`; `gain_margin`, the factor by which the gain may rise or
            fall; `phase_margin`, in degrees; and `delay_margin`, in the unit of `dt`.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
            >>> fit.feedback(0.75).table()["value"].round(1).tolist()
            [2.0, 2.0, 104.5, 2.2]
        """
        return self._table.copy()

    @one_blas_thread
    def step(self, steps: int = 50) -> Envelope:
        """The outputs after a unit step of each set-point, from rest and with no noise.

        Args:
            steps: how many steps to follow them for.

        Returns:
            Their envelope, by time. With several outputs, the `input` names the one whose set-point moves.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
            >>> fit.feedback(0.5).step(3).table["value"].round(2).tolist()
            [0.0, 0.5, 0.5]
        """
        outputs = self._plant.model.structure.outputs
        require_few(checks.whole(steps, "steps", 1) * len(outputs) ** 2)
        index = response_labels("time", self._plant.dt * np.arange(steps), output=outputs, input=outputs)
        table = self._limits(LoopStep(self._plant, self._controller, steps), index, jointly=True)
        return Envelope(table, self.risk, "step response")

    @one_blas_thread
    def plot(self, ax: Any = None, *, output: str | None = None) -> "Axes":
        """Draw the Nyquist plot, with the guaranteed region, some probable plants, and the circle of the peak.

        Args:
            ax: matplotlib axes; new ones by default.
            output: the name of the output at which the loop is broken; the first by default.

        Returns:
            The axes.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
            >>> ax = fit.feedback(0.5).plot()
        """
        outputs = self._plant.model.structure.outputs
        if output is not None and output not in outputs:
            raise InputError(f"There is no output {output!r}.")
        loop = 0 if output is None else outputs.index(output)
        return plot_nyquist(self._plant, self._controller, self._margins.cover, self._table.iloc[0], loop, ax)

    def _verdict(self) -> str:
        if self.proved_stable:
            return "The loop is proved stable for every plant that agrees with the record."
        if np.isinf(self._table["value"].iloc[0]):
            return "The loop is unstable with the fitted plant."
        if not self.risk:
            return (
                "The loop is stable with the fitted plant, but that is not proved for all that agree with the record."
            )
        reason = (
            "Nothing is proved, as the fit has no guaranteed limits."
            if self._plant.set is None
            else "No proof was found."
        )
        return f"The loop is stable with a probability of at least {digits.below(self._probability, -3)}. {reason}"

    def _controller_facts(self) -> dict[str, str]:
        """The gains, and the coefficients in falling powers of z with every digit."""
        structure = self._plant.model.structure
        facts = {name: f"{value:.6g}" for name, value in self.gains.items()}
        for input, row in zip(structure.inputs, self._controller.fractions(), strict=True):
            for output, (numerator, denominator) in zip(structure.outputs, row, strict=True):
                facts[f"From the error of {output} to {input}, in z"] = f"{numerator.tolist()} / {denominator.tolist()}"
        return facts

    def _summary(self) -> Summary:
        heading = [f"Loop around {self._plant.model.title}, with dt = {self._plant.dt:g}"]
        if self.gains:
            heading.append(", ".join(f"{name} = {value:.6g}" for name, value in self.gains.items()))
        boxes = {digits.percent(self.risk): ("lower", "upper")} if self.risk else {}
        if self.proved_stable or not self.risk:
            boxes["guaranteed"] = ("worst_lower", "worst_upper")
        limits = {title: self._table[list(pair)].to_numpy().T for title, pair in boxes.items()}
        with np.errstate(invalid="ignore"):  # both limits of a margin may be infinite
            rows = digits.limit_rows(margins.NAMES, self._table["value"], limits)
        return Summary(heading, rows, [self._verdict(), _UNITS])

    def summary(self) -> str:
        """The margins, and what is known of stability.

        Returns:
            The text that `print` shows.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
            >>> "proved stable" in fit.feedback(0.5).summary()
            True
        """
        return self._summary().text()

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self._summary().html()

    def to_dict(self) -> dict[str, Any]:
        """The controller and the margins with every digit, in the types of strict JSON.

        Returns:
            A dict. Its `controller` has a row for each input of the plant, and in that an entry for each output.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
            >>> fit.feedback(0.5).to_dict()["controller"]
            [[{'numerator': [0.5], 'denominator': [1.0]}]]
        """
        return {
            "model": self._plant.model.title,
            "dt": self._plant.dt,
            "risk": self.risk,
            "gains": dict(self.gains),
            "controller": [
                [{"numerator": top.tolist(), "denominator": bottom.tolist()} for top, bottom in row]
                for row in self._controller.fractions()
            ],
            "margins": export.as_records(self._table),
            "proved_stable": self.proved_stable,
            "probability_stable": self._probability if self.risk or self.proved_stable else None,
        }

    def _settling_steps(self) -> int:
        """From the lowest frequency at which a pole of the loop changes the characteristic polynomial."""
        angles = margins.loop_angles(self._controller.characteristic(*self._plant.nominal))
        return int(np.clip(TIME_CONSTANTS * margins.CELL_CHANGE / angles[1], *REPORTED_STEPS))

    def report(self, path: Any, **cover: Unpack[CoverKeywords]) -> None:
        """Write one self-contained HTML page, with the controller, the margins and the plots.

        Args:
            path: where to write. If that fails, an existing file is left as it was.
            cover: `title`, `instrument`, `reference`, `date`, `operator`, `fields` and `units`, as for `Fit.report`.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
            >>> fit.feedback(0.5).report("loop.html")
        """
        from tightfit.reporting.page import Page, Section, write_page
        from tightfit.results.report import sections

        model = self._plant.model
        outputs = model.structure.outputs
        front = Cover.checked("Control loop report", ["delay_margin"], **cover)
        summary = self._summary()
        rows = [[front.label(name), *cells] for name, *cells in summary.rows]
        step = self.step(self._settling_steps())
        figures: dict[str, Any] = {}
        for name in outputs:
            figures[f"The Nyquist plot of the loop, broken at {name}."] = partial(self.plot, output=name)
            figures[f"{name} after a step of its set-point."] = partial(step.plot, output=name, input=name)
        meaning = [
            "The margins hold if the plant is linear, stays as it was recorded, and its input does not saturate."
        ]
        if self.risk:
            meaning.append(
                f"Each margin is within its probable limits with a probability of {digits.percent(self.risk)}."
            )
        if self.proved_stable:
            meaning.append(
                "The guaranteed limits hold at all frequencies, if the errors are within their stated limits."
            )
        body = [
            Section("Margins", rows, summary.sentences),
            Section("Controller", facts=self._controller_facts()),
            Section("Assumptions", sentences=[*meaning, *model.notes(self._plant.params), *model.model_error_notes()]),
            Section("Figures", figures=figures),
        ]
        details = {
            "Model": model.title,
            "Noise": repr(model.stated_noise),
            **sections.settings_facts(self._plant.solution.settings),
        }
        write_page(path, Page(front.title, summary.heading[0], body, details, self.to_dict(), front.fields))
