"""A scikit-learn regressor."""

from typing import Any, Self

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Seed
from tightfit._utils.quantities import magnitudes, unitless
from tightfit.noise import DEFAULT_NOISE, Noise
from tightfit.observations.rounding import float_types, in_types
from tightfit.regression.matrix import MatrixModel
from tightfit.results.fit import Fit
from tightfit.results.settings import Settings

checks.optional("sklearn", "sklearn")

from sklearn.base import BaseEstimator, RegressorMixin  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402


class Regressor(RegressorMixin, BaseEstimator):
    """Linear regression with limits, for scikit-learn's pipelines.

    Args:
        noise, risk, outliers, confidence: as for `fit`.
        fit_intercept: add a constant term.
        random_state: the seed of the random draws.

    Attributes:
        coef_, intercept_: parameters that agree with every reading.
        result_: the `Fit`. Its rows of X start with a 1 if there is an intercept.

    Example:
        >>> import tightfit as tf
        >>> model = tf.Regressor(noise=tf.Bounded(bound=0.1)).fit([[0], [1], [2]], [1, 3, 5])
        >>> model.coef_.round(2).tolist()
        [2.0]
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
        self.noise = noise
        self.risk = risk
        self.outliers = outliers
        self.fit_intercept = fit_intercept
        self.confidence = confidence
        self.random_state = random_state

    def _rows(self, doubles: Floats, given: Any) -> Any:
        """The checked inputs in the types that they were given in, whose last place the guarantee allows for."""
        types = float_types(given)
        if not self.fit_intercept:
            return in_types(doubles, types)
        return in_types(np.c_[np.ones(len(doubles)), doubles], [types[0], *types])

    def fit(self, X: Any, y: Any) -> Self:
        """Estimate the coefficients and their limits.

        Args:
            X: a row of inputs for each reading.
            y: the readings.

        Returns:
            The regressor itself.

        Example:
            >>> import tightfit as tf
            >>> model = tf.Regressor(noise=tf.Bounded(bound=0.1)).fit([[0], [1], [2]], [1, 3, 5])
            >>> round(model.intercept_, 2)
            1.0
        """
        given_X, given_y = magnitudes(X, "X"), magnitudes(y, "y")
        X, y = validate_data(self, given_X, given_y, y_numeric=True, dtype=float, ensure_min_samples=2)
        y = in_types(y, float_types(given_y))
        names = list(getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])]))
        if self.fit_intercept:
            names.insert(0, "Intercept")
        model = MatrixModel(self._rows(X, given_X), y, names, self.noise or DEFAULT_NOISE, self.outliers)
        self.result_ = Fit(model, Settings.checked(self.risk, self.confidence, self.random_state))
        params = self.result_.params.to_numpy()
        self.coef_ = params[-X.shape[1] :].copy()
        self.intercept_ = float(params[0]) if self.fit_intercept else 0.0
        return self

    def _checked(self, X: Any) -> Floats:
        check_is_fitted(self)
        return validate_data(self, unitless(X, "X"), reset=False, dtype=float)

    def predict(self, X: Any) -> Floats:
        """The model's value at each row.

        Args:
            X: rows of inputs.

        Returns:
            One value for each row.

        Example:
            >>> import tightfit as tf
            >>> model = tf.Regressor(noise=tf.Bounded(bound=0.1)).fit([[0], [1], [2]], [1, 3, 5])
            >>> model.predict([[0.5]]).round(2).tolist()
            [2.0]
        """
        return self._checked(X) @ self.coef_ + self.intercept_

    def predict_limits(self, X: Any, *, new_reading: bool = False) -> pd.DataFrame:
        """The model's value at each row, with its limits.


        Args:
            X: rows of inputs.
            new_reading: give the limits of a further reading, with its own error.

        Returns:
            The table of `Fit.predict`, or of `Fit.new_reading`.

        Example:
            >>> import tightfit as tf
            >>> model = tf.Regressor(noise=tf.Bounded(bound=0.1)).fit([[0], [1], [2]], [1, 3, 5])
            >>> model.predict_limits([[0.5]])["worst_upper"].round(2).tolist()
            [2.1]
        """
        rows = self._rows(self._checked(X), X)
        return self.result_.new_reading(rows) if new_reading else self.result_.predict(rows)
