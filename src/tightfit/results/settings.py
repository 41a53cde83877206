"""The options that every front end passes on to the estimate."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Seed
from tightfit.estimation.estimate import Estimate
from tightfit.estimation.inference import Inference
from tightfit.estimation.question import Question
from tightfit.tables.options import file_name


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

    def applied_to(self, problem: Inference) -> tuple[Estimate, Floats]:
        """The estimate, which is the worst case if the errors have no law, and parameters that agree with the data."""
        if not problem.posterior.has_distribution:
            return problem.worst_case(scale=self.scale), problem.posterior.inner_point()
        question = Question.checked(problem.names, None, np.inf, self.scale)
        return problem.solve(question, self.risk, self.confidence, self.seed, self.method)


def _recorded(given: dict[str, Any]) -> dict[str, str]:
    """Of the data, only a file's name: a report is handed on, and its folder is nobody's business."""
    file = file_name(given.get("data"))
    named = {"File": file} if file else {}
    stated = {name: value for name, value in given.items() if name not in ("data", "noise") and value is not None}
    return named | {name.capitalize(): str(value) for name, value in stated.items() if str(value) != "0"}
