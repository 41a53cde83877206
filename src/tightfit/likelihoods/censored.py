"""Readings that are known on one side only. Each is a half-space in the set, and a tail in the likelihood."""

import numpy as np
from scipy import special

from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.likelihoods.base import ALL_ROWS, Likelihood, Linearisation, OverDraws, Rows
from tightfit.likelihoods.bounded import BoundedLikelihood
from tightfit.likelihoods.gaussian import UnsizedGaussianLikelihood
from tightfit.likelihoods.goodness import FitResiduals, FitTest, normal_scores_test, uniformity_test
from tightfit.likelihoods.independent import IndependentLikelihood
from tightfit.likelihoods.outputs import JointLikelihood

#: A smaller tail is lost in the rounding of 1 − cdf. From there on, the density gives the way back.
LEAST_TAIL = 1e-13
#: Newton's steps to the likeliest size of normal errors. The function is concave, and the start is near its peak.
SIZE_STEPS = 8
#: They end at a change of this share, which moves the log likelihood by about its square for each row.
SETTLED_SIZE = 1e-4


def censored(whole: Likelihood, sides: Floats) -> Likelihood:
    """The likelihood if the readings with a side of −1 are only known to be below their y, and those with 1 above."""
    if isinstance(whole, JointLikelihood):
        return whole.with_parts(
            [
                censored(one.likelihood, sides[one.rows]) if sides[one.rows].any() else one.likelihood
                for one in whole.outputs
            ]
        )
    if whole.radius is not None:
        raise InputError(f"{whole.name} limits the errors together, and cannot have censored readings.")
    if not whole.has_distribution:
        limits = _open_limits(whole, sides)
        return BoundedLikelihood(whole.name, whole.count, limits=limits, center=whole.center, size=whole.size)
    if isinstance(whole, UnsizedGaussianLikelihood):
        return _CensoredGaussian(whole, sides)
    if isinstance(whole, IndependentLikelihood) and not whole.couples_rows:
        return _CensoredStated(whole, sides)
    return CensoredLikelihood(whole, sides)


def _open_limits(whole: Likelihood, sides: Floats) -> tuple[Floats, Floats]:
    """A reading below y may be any distance below, so y less the model has no upper limit."""
    return np.where(sides > 0, -np.inf, whole.low), np.where(sides < 0, np.inf, whole.high)


class CensoredLikelihood(Likelihood):
    """The limits and the weights for any errors. Only the subclasses have a density."""

    def __init__(self, whole: Likelihood, sides: Floats) -> None:
        limits = _open_limits(whole, sides)
        super().__init__(whole.name, whole.count, limits=limits, center=whole.center, size=whole.size)
        self.whole = whole
        self.sides = sides
        self.is_stated = whole.is_stated
        self.couples_rows = whole.couples_rows
        self.is_multimodal = whole.is_multimodal
        self.has_tails = type(self) is not CensoredLikelihood
        self.censored = np.flatnonzero(sides)

    def standardised(self, X: Floats, y: Floats) -> tuple[Floats, Floats]:
        return self.whole.standardised(X, y)

    def standardise(self, residuals: Floats, rows: Rows = ALL_ROWS) -> Floats:
        return self.whole.standardise(residuals, rows)

    def log_peak(self, standardised: Floats) -> Floats:
        """`log_density`, but with any unknown size at its likeliest and not integrated out."""
        return self.log_density(standardised)


class _CensoredStated(CensoredLikelihood):
    whole: IndependentLikelihood

    def __init__(self, whole: IndependentLikelihood, sides: Floats) -> None:
        super().__init__(whole, sides)
        self.is_tested = whole.is_tested
        self.is_log_concave = whole.is_log_concave

    def log_density(self, standardised: Floats) -> Floats:
        logs = self.whole.log_pdf(standardised)
        rows = np.flatnonzero(self.sides)
        below = self.whole.cdf(standardised[:, rows], rows)
        tails = np.where(self.sides[rows] < 0, below, 1 - below)
        logs[:, rows] = np.log(np.maximum(tails, LEAST_TAIL)) + (tails < LEAST_TAIL) * np.minimum(logs[:, rows], 0.0)
        return logs.sum(axis=1)

    def tests(self, residuals: FitResiduals) -> list[FitTest]:
        """A censored reading gets a rank at random within its tail, so all are uniform (Dunn and Smyth, 1996)."""
        ranks = self.whole.cdf(residuals.drawn, residuals.rows)
        sides = self.sides[residuals.rows]
        shares = np.random.default_rng(0).random(ranks.shape)
        ranks = np.select([sides < 0, sides > 0], [shares * ranks, 1 - shares * (1 - ranks)], ranks)
        return ([] if self.whole.is_bounded else normal_scores_test(ranks)) + uniformity_test(ranks)

    def notes(self) -> list[str]:
        return self.whole.notes()


class _CensoredGaussian(CensoredLikelihood):
    """Tobin's (1958) model. The size σ has the prior 1/σ, and is integrated out by Laplace's method in log σ."""

    def learned(self, fit: Linearisation) -> Likelihood:
        try:
            self.whole.learned(fit)  # refuses a fit that shows nothing of the size
        except InputError as error:
            raise InputError(f"{error} Censored readings do not count for this.") from None
        return self

    @np.errstate(all="ignore")
    def _at_likeliest_size(self, standardised: Floats) -> tuple[Floats, Floats, Floats]:
        """For each row of residuals: the log likelihood, 1/σ, and the curvature of the first in log σ."""
        read = standardised[:, self.sides == 0]
        count = read.shape[1]
        squares = np.einsum("ij,ij->i", read, read)
        rows = np.flatnonzero(self.sides)
        margins = -self.sides[rows] * standardised[:, rows]
        precision = np.sqrt(count / (squares + np.square(np.minimum(margins, 0.0)).sum(axis=1)))
        for step in range(SIZE_STEPS + 1):
            scores = margins * precision[:, None]
            hazards = np.sqrt(2 / np.pi) / special.erfcx(-scores / np.sqrt(2))
            slope = count - squares * precision**2 + (hazards * scores).sum(axis=1)
            curvature = count + squares * precision**2 + (hazards * (hazards + scores) * scores**2).sum(axis=1)
            if step == SIZE_STEPS or not (np.abs(slope) > SETTLED_SIZE * curvature).any():
                break
            precision = precision * np.maximum(1 + slope / curvature, 0.5)
        logs = count * np.log(precision) - squares * precision**2 / 2 + special.log_ndtr(scores).sum(axis=1)
        return logs, precision, curvature

    def log_peak(self, standardised: Floats) -> Floats:
        return self._at_likeliest_size(standardised)[0]

    def log_density(self, standardised: Floats) -> Floats:
        logs, _, curvature = self._at_likeliest_size(standardised)
        return np.nan_to_num(logs - np.log(curvature) / 2, nan=-np.inf, neginf=-np.inf)

    def new_errors(self, count: int, rng: np.random.Generator, over_draws: OverDraws) -> Floats:
        precision, curvature = over_draws(lambda residuals: np.column_stack(self._at_likeliest_size(residuals)[1:])).T
        return rng.standard_t(curvature / 2) / precision

    def notes(self) -> list[str]:
        return ["The errors are taken to be Gaussian, with a standard deviation that comes from the data."]
