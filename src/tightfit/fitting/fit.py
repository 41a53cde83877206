"""A fitted model: its parameters with both boxes, and predictions from the set."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from tightfit import checks
from tightfit.arrays import Floats, frozen
from tightfit.fitting.settings import Settings
from tightfit.fitting.summary import summary
from tightfit.methods import pointwise
from tightfit.methods.question import Question
from tightfit.problem import Inference
from tightfit.results import Estimate, json_number
from tightfit.threads import one_blas_thread

COLUMNS = ("value", "lower", "upper", "worst_lower", "worst_upper")


def limits_table(value: Floats, limits: tuple[Floats, Floats, Floats, Floats], index: Any) -> pd.DataFrame:
    """Values and both pairs of limits, in the columns that every table has."""
    return pd.DataFrame(dict(zip(COLUMNS, (value, *limits), strict=True)), index=index)


class Fit(ABC):
    """What `fit`, `arx`, `fir`, `state_space` and `curve_fit` return."""

    def __init__(self, problem: Inference, model: str, settings: Settings) -> None:
        self._problem, self._model, self._settings = problem, model, settings
        question = Question.checked(problem.names, None, np.inf, settings.scale)
        if problem._posterior.has_law:
            self._estimate, params = problem._solve(
                question, settings.risk, settings.confidence, settings.seed, settings.method
            )
        else:
            self._estimate, params = (
                problem.worst_case(scale=settings.scale),
                problem._posterior.inner_point(),
            )
        self._params = frozen(params)

    @property
    def problem(self) -> Any:
        """The underlying problem, for further questions."""
        return self._problem

    @property
    def estimate(self) -> Estimate:
        """The joint limits on the parameters, with their certificate."""
        return self._estimate

    @property
    def params(self) -> pd.Series:
        """Parameters that agree with every reading: for a convex set, the posterior mean."""
        return pd.Series(self._params.copy(), list(self._problem.names), name="value")

    @abstractmethod
    def predict(self, new: Any = None) -> pd.DataFrame:
        """The model's value at each row of `new`, or of the data, with limits for each row on its own."""

    def table(self) -> pd.DataFrame:
        """Each parameter's value, its joint limits and its guaranteed limits."""
        box, worst = self._estimate, self._estimate.worst_case
        return limits_table(self._params, (box.lower, box.upper, worst.lower, worst.upper), list(box.names))

    def summary(self) -> str:
        """The table as text, with the assumptions and the certificate. Limits are rounded outward."""
        return summary(self._heading(), self._params, self._estimate, self._problem.set, self._notes())

    def to_dict(self) -> dict[str, Any]:
        """The result in plain types, ready for strict JSON: an infinite limit is None."""
        certificate = self._estimate.certificate
        return {
            "risk": self._estimate.risk,
            "parameters": [
                {"name": name, **{column: json_number(value) for column, value in row.items()}}
                for name, row in self.table().iterrows()
            ],
            "model": self._model,
            "noise": repr(self.problem.noise),
            "certificate": {**vars(certificate), "radius_floor": json_number(certificate.radius_floor)},
            "notes": self._notes(),
        }

    def _heading(self) -> str:
        return f"{self._model}\n{self._problem}"

    def _notes(self) -> list[str]:
        """What was assumed, checked or learned, in sentences."""
        return self._problem._posterior.notes()

    @one_blas_thread
    def _linear_table(self, target: Floats, index: Any) -> pd.DataFrame:
        """The table for quantities that are linear in the parameters, each on its own."""
        rng = checks.generator(self._settings.seed)
        limits = pointwise.band(self._problem._posterior, target, self._estimate.risk, self._settings.confidence, rng)
        return limits_table(target @ self._params, limits, index)

    def __repr__(self) -> str:
        return self.summary()
