"""The options that every front end passes on to the estimate."""

import copy
import os
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Seed
from tightfit._utils.fields import Fields
from tightfit._utils.files import is_same_file
from tightfit.errors import InputError
from tightfit.estimation.estimate import Estimate
from tightfit.estimation.question import Question
from tightfit.problem import Inference
from tightfit.tables.options import as_source, file_name, is_path


@dataclass(frozen=True)
class Settings:
    """As in `Problem.estimate`. The seed is a number, so that later questions give repeatable answers.

    `given` holds the front end's other options as text, for the report. `data_file` is the whole path of the data,
    which is never saved.
    """

    risk: float
    confidence: float
    seed: int
    scale: Any
    method: Any
    given: dict[str, str]
    data_file: str | None = None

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
        risk = checks.probability(risk, "risk")
        confidence = checks.probability(confidence, "confidence")
        given = given or {}
        data = given.get("data")
        data_file = os.path.realpath(as_source(data).data) if is_path(data) else None
        return cls(risk, confidence, checks.seed(rng), copy.deepcopy(scale), method, _recorded(given), data_file)

    def protect_data(self, path: Any) -> None:
        """Refuse to write over the data. A result that was loaded knows their file by its name alone."""
        if not isinstance(path, str | os.PathLike) or not os.path.exists(path):
            return
        if self.data_file is None:
            is_data = self.given.get("File") in (file_name(path), file_name(os.path.realpath(path)))
        else:
            is_data = is_same_file(path, self.data_file)
        if is_data:
            raise InputError(f"Writing {os.fspath(path)!r} would overwrite the data that were fitted. Choose another.")

    def to_plain(self) -> dict[str, Any]:
        """For a saved file. The method has done its work by then, so only its description is kept."""
        is_numbers = self.scale is not None and not isinstance(self.scale, str)
        return {
            "risk": self.risk,
            "confidence": self.confidence,
            "seed": str(self.seed),  # many readers of JSON round whole numbers past 2**53
            "scale": checks.numeric(self.scale, "scale").tolist() if is_numbers else self.scale,
            "method": str(self.method),
            "given": self.given,
        }

    @classmethod
    def from_plain(cls, fields: Fields) -> Self:
        """The settings that `to_plain` described."""
        given = fields.part("given")
        return cls(
            checks.probability(fields["risk"], "risk"),
            checks.probability(fields["confidence"], "confidence"),
            checks.seed(int(fields.text("seed"))),
            fields["scale"],
            fields.text("method"),
            {name: given.text(name) for name in given},
        )

    def applied_to(self, problem: Inference) -> tuple[Estimate, Floats]:
        """The estimate, and parameters that agree with the data. Errors with no distribution get the worst case."""
        if not problem.posterior.has_distribution:
            return problem.worst_case(scale=self.scale), problem.posterior.set.inner_point()
        question = Question.checked(problem.names, None, np.inf, self.scale)
        return problem.solve(question, self.risk, self.confidence, self.seed, self.method)


def _recorded(given: dict[str, Any]) -> dict[str, str]:
    """The options as text. Of the data only a file's name is kept, since a report is handed on to others."""
    file = file_name(given.get("data"))
    named = {"File": file} if file else {}
    stated = {name: value for name, value in given.items() if name not in ("data", "noise") and value is not None}
    return named | {name.capitalize(): str(value) for name, value in stated.items() if str(value) not in ("0", "{}")}
