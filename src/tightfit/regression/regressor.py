"""A scikit-learn regressor."""

from typing import Any, Self

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Seed
from tightfit.noise import DEFAULT_NOISE, Noise
from tightfit.regression.matrix import MatrixModel
from tightfit.results.fit import Fit
from tightfit.results.settings import Settings

checks.optional("sklearn", "sklearn")

from sklearn.base import BaseEstimator, RegressorMixin  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402


class Regressor(RegressorMixin, BaseEstimator):
    """Linear regression with limits, for scikit-learn's pipelines. The options are those of `fit`.

    Attributes:
        coef_, intercept_: parameters that agree with every reading.
        result_: the `Fit`. Its rows of X start with a 1 if there is an intercept.
    """

    def __init__(
        self,
        *,
        noise: Noise | None = None,
        risk: float = 0.05,
        outliers: int = 0,
        fit_intercept: bool = True,
        confidence: float = 0.99,
        random_state: Seed = 0,
    ) -> None:
        self.noise, self.risk, self.outliers = noise, risk, outliers
        self.fit_intercept, self.confidence, self.random_state = fit_intercept, confidence, random_state

    def _rows(self, X: Floats) -> Floats:
        return np.c_[np.ones(len(X)), X] if self.fit_intercept else X

    def fit(self, X: Any, y: Any) -> Self:
        """Estimate the coefficients and their limits."""
        X, y = validate_data(self, X, y, y_numeric=True, dtype=float, ensure_min_samples=2)
        names = list(getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])]))
        names = ["Intercept"] * bool(self.fit_intercept) + names
        model = MatrixModel(self._rows(X), y, names, self.noise or DEFAULT_NOISE, self.outliers)
        self.result_ = Fit(model, Settings.checked(self.risk, self.confidence, self.random_state))
        params = self.result_.params.to_numpy()
        self.coef_, self.intercept_ = params[-X.shape[1] :].copy(), float(params[0]) if self.fit_intercept else 0.0
        return self

    def _checked(self, X: Any) -> Floats:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=float)

    def predict(self, X: Any) -> Floats:
        """The model's value at each row."""
        return self._checked(X) @ self.coef_ + self.intercept_

    def predict_limits(self, X: Any, *, new_reading: bool = False) -> pd.DataFrame:
        """The table of `Fit.predict`, or of `Fit.new_reading`."""
        rows = self._rows(self._checked(X))
        return self.result_.new_reading(rows) if new_reading else self.result_.predict(rows)
