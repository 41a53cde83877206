"""The options that every front end passes on to the estimate."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tightfit import checks
from tightfit.arrays import Seed


@dataclass(frozen=True)
class Settings:
    """As in `Problem.estimate`. The seed is a number, so that later questions give repeatable answers.

    `given` holds the front end's other options as text, for the report.
    """

    risk: float
    confidence: float
    seed: int
    scale: Any
    method: Any
    given: dict[str, str]

    @classmethod
    def checked(
        cls,
        risk: float,
        confidence: float,
        rng: Seed,
        scale: Any = "auto",
        method: Any = "auto",
        given: dict[str, Any] | None = None,
    ) -> Self:
        """Check what the user gave."""
        risk, confidence = checks.probability(risk, "risk"), checks.probability(confidence, "confidence")
        return cls(risk, confidence, checks.seed(rng), copy.deepcopy(scale), method, _recorded(given or {}))


def _recorded(given: dict[str, Any]) -> dict[str, str]:
    """Of the data, only a file's name: a report is handed on, and its folder is nobody's business."""
    data = given.get("data")
    named = {"File": Path(data).name} if isinstance(data, str | Path) else {}
    stated = {name: value for name, value in given.items() if name not in ("data", "noise") and value is not None}
    return named | {name.capitalize(): str(value) for name, value in stated.items() if str(value) != "0"}
