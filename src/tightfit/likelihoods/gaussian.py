"""Normal errors: of stated sizes, with a stated covariance, or of one size that is learned."""

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from tightfit._utils.arrays import Floats
from tightfit.errors import NoiseModelError
from tightfit.likelihoods.base import ALL_ROWS, Likelihood, Linearisation, OverDraws, Rows
from tightfit.likelihoods.goodness import REFUSAL_LEVEL, FitResiduals, FitTest, chi_square_test, uniformity_test
from tightfit.likelihoods.independent import IndependentLikelihood
from tightfit.solvers.squares import require_spare_rows

#: Residuals within this many times their own floating-point rounding are those of an exact fit.
EXACT_FIT = 8.0
#: The most residuals whose shape a summary looks at.
MAX_INSPECTED = 20_000


class GaussianLikelihood(IndependentLikelihood):
    """The standardised errors are standard normal."""

    is_normal = True
    is_log_concave = True
    standard_sd = 1.0

    def log_pdf(self, standardised: Floats) -> Floats:
        return -0.5 * standardised * standardised

    def cdf(self, standardised: Floats, rows: Rows = ALL_ROWS) -> Floats:
        return special.ndtr(standardised)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return rng.standard_normal(shape)

    def tests(self, residuals: FitResiduals) -> list[FitTest]:
        shape = uniformity_test(self.cdf(residuals.drawn), self.outliers)
        if self.outliers:
            return shape
        return chi_square_test(*residuals.chi_square()) + shape

    def notes(self) -> list[str]:
        return [f"The errors are taken to be Gaussian, of the stated size{self._exceptions()}."]


class CorrelatedGaussianLikelihood(GaussianLikelihood):
    """Normal errors whose covariance is root @ root.T, for a lower triangular `root`. `size` is each one's own."""

    couples_rows = True
    root: Floats

    def __init__(
        self, name: str, center: Floats, size: Floats, root: Floats, limits: tuple[Floats, Floats] | None = None
    ) -> None:
        super().__init__(name, len(center), limits=limits, center=center, size=size)
        self.root = root

    def standardised(self, X: Floats, y: Floats) -> tuple[Floats, Floats]:
        return solve_triangular(self.root, X, lower=True), self.standardise(y)

    def standardise(self, residuals: Floats, rows: Rows = ALL_ROWS) -> Floats:
        return solve_triangular(self.root, (residuals - self.center).T, lower=True).T

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        return self.center + self.draw((count, self.count), rng) @ self.root.T


class UnsizedGaussianLikelihood(Likelihood):
    """Normal errors whose standard deviations are their sizes times one unknown σ, which has the prior 1/σ."""

    is_stated = False
    is_normal = True

    def learned(self, fit: Linearisation) -> "Likelihood":
        require_spare_rows(fit.count, fit.squares.rank)
        if np.linalg.norm(fit.residuals) <= EXACT_FIT * fit.rounding:
            raise NoiseModelError(
                f"The model fits the readings exactly, so they show nothing of the size of the errors, and {self.name} "
                "would give limits of no width. Use Learned(), which allows for an instrument's steps, or state the "
                "size, as in Rounded(step=...) or Gaussian(sd=...). If an input is far from zero for its range, "
                "subtract an origin from it."
            )
        return _IntegratedGaussian(self.name, fit, is_weighted=bool((self.size != 1).any()))


class _IntegratedGaussian(Likelihood):
    """The same, with σ integrated out."""

    is_stated = False
    is_normal = True

    def __init__(self, name: str, fit: Linearisation, *, is_weighted: bool) -> None:
        super().__init__(name, fit.count)
        self._is_weighted = is_weighted
        self._fit = fit

    def log_density(self, standardised: Floats) -> Floats:
        return -self.count / 2 * np.log(_sums_of_squares(standardised) + self._fit.floor**2)

    def new_errors(self, count: int, rng: np.random.Generator, over_draws: OverDraws) -> Floats:
        sd = np.sqrt(over_draws(_sums_of_squares) / rng.chisquare(self.count, count))
        return sd * rng.standard_normal(count)

    def notes(self) -> list[str]:
        fit = self._fit
        sd = float(np.linalg.norm(fit.residuals)) / (fit.count - fit.squares.rank) ** 0.5
        size = f"{sd:.4g} times each row's factor" if self._is_weighted else f"{sd:.4g}"
        notes = [f"The errors are taken to be Gaussian, with a standard deviation of about {size}, from the data."]
        if len(fit.residuals) < fit.count:  # a reduced record has only the sum of their squares
            return notes
        inspected = fit.residuals[:: 1 + fit.count // MAX_INSPECTED]
        (shape,) = uniformity_test(special.ndtr(inspected[None] / sd))
        if shape.p_value < REFUSAL_LEVEL:
            notes.append(
                f"They do not look Gaussian: {shape}. Least squares allows for that, but Learned() may do better."
            )
        return notes


def _sums_of_squares(residuals: Floats) -> Floats:
    return np.einsum("ij,ij->i", residuals, residuals)
