"""What goes on the page for a filter's track."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit.filtering.model import Model
from tightfit.filtering.noises import StatedNoise
from tightfit.reporting import digits
from tightfit.reporting.page import Page, Section, write_page
from tightfit.reporting.plots.style import Draw
from tightfit.reporting.summary import Summary

#: A longer array than any that a model has but for its steps.
_MOST_SHOWN = 100


@dataclass(frozen=True)
class Provenance:
    """How a track was made. Its `kind` is "filtered" or "smoothed", and the last three are its record's."""

    model: Model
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


def _assumptions(model: Model, risk: float) -> list[str]:
    sentences = ["Every reading that was used agrees with the model and with the readings before it."]
    if model.outliers.count:
        sentences = [
            f"In any run of {checks.counted(model.outliers.steps, 'step')}, "
            f"up to {model.outliers.count} of the readings may be wrong by any amount. The others agree with the model."
        ]
    if not model.has_guarantee:
        sentences = ["The noise has no limits, so there are no guaranteed ones."]
    if risk:
        sentences.append(
            "The first state is taken to be uniform on its box, and the disturbances and the errors to be independent "
            "from step to step, with their stated distributions. The readings were tested against that at every step."
        )
    return sentences


def write_report(
    path: Any,
    summary: Summary,
    risk: float,
    guaranteed: bool,
    figures: Mapping[str, Draw],
    made: Provenance | None,
    last: Any,
) -> None:
    """The last state, every state's track, and the model. `last` is that state with every digit."""
    meaning = []
    if guaranteed:
        meaning.append(
            "The guaranteed limits hold at every step if the model is right and the initial state, the disturbances "
            "and the errors are within their limits. They allow for the computer's rounding."
        )
    if risk:
        meaning.append(
            f"At each step all the states lie within their joint limits with a probability of about "
            f"{digits.percent(risk)} or more. That comes from random draws, with an allowance for chance."
        )
    assumed = [] if made is None else _assumptions(made.model, risk)
    sections = [
        Section("Result", summary.rows),
        Section("What the limits mean", sentences=meaning),
        Section("Assumptions and checks", sentences=[*assumed, *summary.sentences]),
        Section("Figures", figures=figures),
    ]
    write_page(
        path, Page("Filtered state", " ".join(summary.heading), sections, {} if made is None else made.details, last)
    )
