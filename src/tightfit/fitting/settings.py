"""The options that every front end passes on to the estimate."""

from dataclasses import dataclass
from typing import Any, Self

from tightfit import checks
from tightfit.arrays import Seed


@dataclass(frozen=True)
class Settings:
    """As in `Problem.estimate`. The seed is a number, so that later questions give repeatable answers."""

    risk: float
    confidence: float
    seed: int
    scale: Any
    method: Any

    @classmethod
    def checked(cls, risk: float, confidence: float, rng: Seed, scale: Any = "auto", method: Any = "auto") -> Self:
        """Check what the user gave."""
        risk, confidence = checks.probability(risk, "risk"), checks.probability(confidence, "confidence")
        return cls(risk, confidence, checks.seed(rng), scale, method)
