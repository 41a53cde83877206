"""The fit of a system whose signals have errors, each of which stands in several equations.

The equations' residuals A y − B u are whitened for the errors of the equations and of the outputs, and set at right
angles to some instruments. Those are the regressors, with simulated outputs in place of any that have errors of their
own (Young, Recursive Estimation and Time-Series Analysis, 2011). An input's error is then in both the instruments and
the residuals, which would bias the fit however long the record. The mean of that product is known from the stated
size, and is taken off: this is bias compensation (Söderström, Errors-in-Variables Methods in System Identification,
2018). The whitening looks only backward, so the fit holds in a closed loop too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy
from scipy.linalg import cholesky_banded, eig, lapack

from tightfit._utils import checks
from tightfit._utils.arrays import EPS, SCALE_FLOOR, Floats, Ints
from tightfit.errors import InputError
from tightfit.identification.diagnosis.verdict import DRIFT_LAGS, are_correlated
from tightfit.identification.errors import Entry, Place, input_entries, output_entries
from tightfit.identification.options import Options
from tightfit.identification.records import Record, has_no_gap
from tightfit.identification.recursion import Recursion, for_each_output, with_poles_within
from tightfit.identification.structure import Structure
from tightfit.likelihoods.goodness import FitTest, chi_square_test
from tightfit.noise import Gaussian
from tightfit.noise.source import Source, sources_of
from tightfit.posteriors.inputs.sandwich import SPREADING, STEADY_ROWS
from tightfit.results.linearised import LinearisedFit, Sensitivity
from tightfit.solvers.squares import orthonormal
from tightfit.solvers.trimming import standing_out

#: Means over the inputs' errors come from so many simulated records. That adds 1/32 to a variance of second order.
SIMULATED_RECORDS = 32
#: The steps end when one moves the fit by under this share of a standard error. Each is a consistent fit already.
SETTLED = 0.1
MOST_STEPS = 12
#: This share of each equation's variance is added to it, so that rounding cannot make the covariance singular.
RIDGE = 1e-13
#: An unknown variance is searched for within these powers of e of the residuals' mean square.
LOG_VARIANCE_RANGE = (-25.0, 3.0)
#: A shared error that the regressors follow to within this share is followed exactly, as a gain is.
FOLLOWED = 1e-9
#: Damped poles forget within the root of the number of steps over this, so no few slow waves of noise can mislead.
DAMPING = 2.0
#: A pole is nearly cancelled if the terms by which the inputs drive it add up to under this share of their sizes.
CANCELLED = 0.05
#: The level of the test for other colours. A false alarm only widens the limits, so it is generous.
OTHER_COLOUR = 0.02


class Indeterminate(InputError):
    """The record is too weak for this fit."""


class Score(NamedTuple):
    """The estimating equations, in a frame where the whitened instruments are the orthonormal `basis`.

    Attributes:
        regressors: the whitened ones of the free parameters.
        inverse: turns the equations' `value` into a step of all the parameters.
        products: for each simulated record (down), what the inputs' errors add to that value.
        excess: the mean square that they add to each whitened residual.
        false_information: the largest share of the inputs' spread, in any direction, that is only their errors.
    """

    basis: Floats
    regressors: Floats
    inverse: Floats
    value: Floats
    products: Floats
    excess: Floats
    false_information: float


@dataclass(frozen=True)
class ErrorsInVariables:
    """The equations at some `steps`, for some parameters. Rows go step by step, and within a step output by output.

    Attributes:
        record: with the centres of the errors taken off its signals.
        entries: the errors, each with its size.
    """

    structure: Structure
    record: Record
    options: Options
    entries: Sequence[Entry]
    steps: Ints
    params: Floats

    @classmethod
    def of(cls, structure: Structure, record: Record, options: Options, params: Floats) -> Self:
        """For the complete equations that do not stand out. Unknown sizes are those that suit these parameters."""
        entries = [*output_entries(structure, record, options), *input_entries(structure, record, options)]
        signals = record.signals.copy()
        for source, column, place in entries:
            if place is Place.SIGNAL:
                signals[:, column] -= source.error.center
        record = replace(record, signals=signals)
        X = structure.regressors(record)
        steps = np.flatnonzero(has_no_gap(X, record.y))
        if len(steps) <= structure.size:
            raise Indeterminate(
                f"This needs more than {checks.counted(structure.size, 'complete equation')}, each of "
                f"{structure.order + 1} steps in a row with no gap, and there are {len(steps)}."
            )
        if options.outliers:
            spoilt = options.outliers * (structure.memory + 1 if options.describes_sensor else 1)
            steps = np.delete(steps, np.concatenate([standing_out(X[steps], y, spoilt) for y in record.y[steps].T]))
        return cls(structure, record, options, entries, steps, params).resized()

    def settled(self) -> Self:
        """At the root of the estimating equations."""
        fit = self
        for _ in range(MOST_STEPS):
            score = fit.score
            is_last = np.linalg.norm(score.value) <= SETTLED * np.sqrt(np.mean(fit.innovations**2))
            fit = replace(fit, params=fit.params + score.inverse @ score.value).resized()
            if is_last:
                break
        return fit

    @property
    def _outputs(self) -> int:
        return len(self.structure.outputs)

    def _regressors_of(self, signals: Floats) -> Floats:
        return self.structure.regressors(replace(self.record, signals=signals))[self.steps]

    def _of_free(self, regressors: Floats) -> Floats:
        """A column for each free parameter, and a row for each equation."""
        return for_each_output(regressors, self._outputs).reshape(-1, len(self.params))[:, self.options.free]

    @cached_property
    def _regressors(self) -> Floats:
        return self._regressors_of(self.record.signals)

    @cached_property
    def _transfers(self) -> list["scipy.sparse.csr_array"]:
        """For each entry, the matrix that takes its errors at all the steps to the equations."""
        P, Q = self.structure.polynomials(self.params)
        coefficients = -np.concatenate([P, Q], axis=2)
        coefficients[0, :, : self._outputs] = np.eye(self._outputs)
        shape = (len(self.steps) * self._outputs, len(self.record.y))
        matrices = []
        for _, column, place in self.entries:
            by_lag = coefficients[: None if place is Place.SIGNAL else 1, :, column]
            lags, outputs = np.nonzero(by_lag)
            rows = np.arange(len(self.steps))[:, None] * self._outputs + outputs
            values = np.tile(by_lag[lags, outputs], len(self.steps))
            matrices.append(
                scipy.sparse.csr_array((values, (rows.ravel(), (self.steps[:, None] - lags).ravel())), shape)
            )
        return matrices

    @cached_property
    def _residuals(self) -> Floats:
        residuals = self.record.y[self.steps] - self._regressors @ self.structure.by_output(self.params)
        for source, column, place in self.entries:
            if place is Place.EQUATION:
                residuals[:, column] -= source.error.center[self.steps]
        return residuals.ravel()

    @cached_property
    def _mean_squares(self) -> Floats:
        """Of each output's residuals, and no less than rounding makes them."""
        rounding = EPS * np.abs(self.record.y[self.steps]).max(axis=0) + SCALE_FLOOR
        return np.mean(self._residuals.reshape(-1, self._outputs) ** 2, axis=0) + rounding**2

    def _unexplained(self, column: Floats) -> Floats:
        """What the regressors cannot follow of a column of errors."""
        basis = orthonormal(self._of_free(self._regressors))[1]
        return column - basis @ (column @ basis)

    @cached_property
    def _scatter(self) -> Floats:
        """The residuals, less the best linear prediction of the shared errors in them."""
        columns = []
        for (source, _, _), transfer in zip(self.entries, self._transfers, strict=True):
            if source.shared and source.shared.draws == 1:
                columns.append(scipy.sparse.csr_array(self._unexplained(transfer @ source.sd)[:, None]))
            elif source.shared:
                columns.append(transfer.multiply(source.sd) @ source.shared.membership.T)
        if not columns:
            return self._residuals
        units = np.tile(np.sqrt(self._mean_squares), len(self.steps))
        shared = scipy.sparse.hstack(columns).multiply(1 / units[:, None]).tocsr()
        return self._residuals - units * (shared @ scipy.sparse.linalg.lsqr(shared, self._residuals / units, 1.0)[0])

    @cached_property
    def _bands(self) -> Floats:
        """The covariance that each entry gives the equations, by its diagonals. A shared error gives none here."""
        memory = self.structure.order - min((term.lag for term in self.structure.terms), default=0)
        diagonals = (max(memory, self.structure.memory) + 1) * self._outputs
        bands = np.zeros((len(self.entries), min(diagonals, len(self._residuals)), len(self._residuals)))
        for band, (source, _, _), transfer in zip(bands, self.entries, self._transfers, strict=True):
            if not source.shared:
                covariance = (transfer.multiply(source.sd**2) @ transfer.T).tocoo()
                below = covariance.row >= covariance.col
                band[(covariance.row - covariance.col)[below], covariance.col[below]] = covariance.data[below]
        return bands

    def _factor(self, band: Floats) -> Floats:
        """The Cholesky factor of a covariance."""
        band = band.copy()
        band[0] += RIDGE * (band[0] + np.tile(self._mean_squares, len(self.steps)))
        return cholesky_banded(band, lower=True, check_finite=False)

    def _deviance(self, band: Floats) -> float:
        """Twice the negative log likelihood of normal errors with this covariance."""
        factor = self._factor(band)
        return float(np.sum(_solved(factor, self._scatter) ** 2) + 2 * np.log(factor[0]).sum())

    @property
    def deviance(self) -> float:
        """That of all the errors, as they are sized."""
        return self._deviance(self._bands.sum(axis=0))

    def resized(self) -> Self:
        """With the likeliest sizes for the errors that have none stated. One that groups share gets all the scatter."""
        entries = list(self.entries)
        for k, (source, column, _) in enumerate(self.entries):
            if not source.is_stated:
                size = np.sqrt(self._mean_squares[column]) / np.abs(source.sd).mean()
                # A sensor's offset shows in the equations times A(1), which may be small.
                steady_gain = np.abs(self._transfers[k].sum(axis=1)).max() if source.shared else 1.0
                entries[k] = entries[k].times(size / steady_gain)
        return replace(self, entries=entries).with_likeliest_sizes()

    def with_likeliest_sizes(self) -> Self:
        """Those of each step's own errors, if none was stated. The search starts from the present ones."""
        unknown = [k for k, (source, _, _) in enumerate(self.entries) if not (source.is_stated or source.shared)]
        if not unknown:
            return self
        stated = np.delete(self._bands, unknown, axis=0).sum(axis=0)

        def mean_deviance(logs: Floats) -> float:
            return self._deviance(stated + np.tensordot(np.exp(logs), self._bands[unknown], 1)) / len(self.steps)

        factors = np.ones(len(self.entries))
        limits = [LOG_VARIANCE_RANGE] * len(unknown)
        factors[unknown] = np.exp(scipy.optimize.minimize(mean_deviance, -np.ones(len(unknown)), bounds=limits).x / 2)
        return replace(self, entries=list(map(Entry.times, self.entries, factors)))

    @cached_property
    def _has_noisy_outputs(self) -> bool:
        """Whether the past outputs in the equations have errors of their own."""
        return any(column < self._outputs and place is Place.SIGNAL for _, column, place in self.entries)

    @cached_property
    def _whitening(self) -> Floats:
        """A Cholesky factor. Whitening for the inputs' errors would bring old disturbances into each residual."""
        if not self._has_noisy_outputs:
            return self._factor(self._bands.sum(axis=0)[:1])
        return self._factor(self._bands[[entry.column < self._outputs for entry in self.entries]].sum(axis=0))

    @cached_property
    def innovations(self) -> Floats:
        """The whitened residuals."""
        return _solved(self._whitening, self._residuals)

    @cached_property
    def _plant(self) -> Recursion:
        """Any stable filter gives valid instruments, and the plant's own gives the best."""
        return Recursion(with_poles_within(self.structure.recursion(self.params), 1.0), self.record.ages)

    def _response(self, u: Floats) -> Floats:
        """The outputs that these inputs give, from rest."""
        terms = self.structure.regressors(replace(self.record, signals=np.c_[np.zeros(self.record.y.shape), u]))
        terms[:, len(self.structure.terms) :] = 0.0
        return self._plant(np.nan_to_num(terms) @ self.structure.by_output(self.params))

    def _instruments(self) -> Floats:
        if not (self._has_noisy_outputs and self.structure.inputs):
            return self._regressors
        outputs = self._response(self.record.u - np.nanmean(self.record.u, axis=0))
        return self._regressors_of(np.c_[outputs + np.nanmean(self.record.y, axis=0), self.record.u])

    def _simulated_errors(self) -> Iterator[tuple[Floats, Floats]]:
        """What a draw of the inputs' own errors adds to the regressors and to the instruments, again and again."""
        own = [entry for entry in self.entries if entry.column >= self._outputs and not entry.source.shared]
        rng = np.random.default_rng(0)
        is_term = np.arange(self.structure.size) < len(self.structure.terms)
        for _ in range(SIMULATED_RECORDS if own else 0):
            errors = np.zeros(self.record.signals.shape)
            for source, column, _ in own:
                normal = rng.standard_normal(source.count)
                errors[:, column] += source.sd * normal if source.error.root is None else source.error.root @ normal
            regressors = self._regressors_of(errors) * is_term
            if self._has_noisy_outputs:
                errors[:, : self._outputs] = self._response(errors[:, self._outputs :])
            yield regressors, self._regressors_of(errors) * is_term

    @cached_property
    def score(self) -> Score:
        """The estimating equations at these parameters."""
        free = self.options.free
        regressors = _solved(self._whitening, self._of_free(self._regressors))
        root, basis = orthonormal(_solved(self._whitening, self._of_free(self._instruments())))
        if root.shape[1] < free.sum():
            raise Indeterminate(
                "The inputs do not determine all the parameters. Use an input that changes more often, lower the "
                "orders, or fix a parameter with bounds=."
            )
        of_inputs = ~np.isin(np.flatnonzero(free), self.structure.feedback_parameters)
        input_root = orthonormal(regressors[:, of_inputs])[0]
        slope = basis.T @ regressors
        false = np.zeros((input_root.shape[1],) * 2)
        excess = np.zeros(len(basis))
        products = np.zeros((SIMULATED_RECORDS, len(root)))
        for product, (in_regressors, in_instruments) in zip(products, self._simulated_errors(), strict=False):
            in_residuals = -(in_regressors @ self.structure.by_output(self.params)).reshape(-1, 1)
            columns = np.hstack([self._of_free(in_regressors), self._of_free(in_instruments), in_residuals])
            X, Z, residuals = np.split(_solved(self._whitening, columns), [len(root), -1], axis=1)
            product[:] = residuals[:, 0] @ Z @ root
            slope -= (Z @ root).T @ X / SIMULATED_RECORDS
            excess += residuals[:, 0] ** 2 / SIMULATED_RECORDS
            shares = X[:, of_inputs] @ input_root
            false += shares.T @ shares / SIMULATED_RECORDS
        inverse = np.eye(len(free))[:, free] @ np.linalg.inv(slope)
        value = self.innovations @ basis - products.mean(axis=0)
        return Score(basis, regressors, inverse, value, products, excess, np.linalg.eigvalsh(false).max(initial=0.0))

    @cached_property
    def _on_score(self) -> list[Floats]:
        """For each entry, what its error at each step (down) adds to the estimating equations (across)."""
        weights = _solved(self._whitening, self.score.basis, "T")
        return [transfer.T @ weights for transfer in self._transfers]

    @cached_property
    def sensitivities(self) -> list[Sensitivity]:
        """One for each entry."""
        score = self.score
        found = []
        for (source, _, _), transfer, on_score in zip(self.entries, self._transfers, self._on_score, strict=True):
            inverse = score.inverse
            if source.shared and source.shared.draws == 1:
                column = transfer @ source.sd
                if np.linalg.norm(self._unexplained(column)) <= FOLLOWED * np.linalg.norm(column):
                    # A gain acts on the inputs' own errors too, so it needs no compensation for them.
                    inverse = np.eye(len(inverse))[:, self.options.free] @ np.linalg.inv(
                        score.basis.T @ score.regressors
                    )
            found.append(Sensitivity(source, on_score @ inverse.T))
        return found

    def _score_covariance(self) -> Floats:
        """That of the estimating equations, from the errors that each step has of its own."""
        covariance = np.atleast_2d(np.cov(self.score.products, rowvar=False))
        for (source, column, _), on_score in zip(self.entries, self._on_score, strict=True):
            if source.shared:
                continue
            loadings = np.column_stack([source.loadings(weights) for weights in on_score.T])
            covariance += loadings.T @ loadings
            if source.error.has_rounding and column >= self._outputs:
                steady = self._in_common(column, source, loadings)
                covariance += steady.T @ steady
        return covariance

    def _in_common(self, column: int, rounding: Source, loadings: Floats) -> Floats:
        """Rounded inputs that repeat may be one true value, with one error. These are the loadings of each such."""
        variance = sum(one.sd**2 for one, other, _ in self.entries if other == column and not one.shared)
        is_spread = np.sqrt(variance) > SPREADING * 2 * rounding.error.size
        _, groups, counts = np.unique(self.record.signals[:, column], return_inverse=True, return_counts=True)
        sums = np.zeros((len(counts), loadings.shape[1]))
        np.add.at(sums, groups, loadings * ~is_spread[:, None])
        return sums[counts >= STEADY_ROWS]

    def covariance_root(self) -> Floats:
        """A root of the parameters' covariance, without the shared errors of a stated size."""
        values, axes = np.linalg.eigh(self._score_covariance())
        roots = [self.score.inverse @ (axes * np.sqrt(values.clip(0)))]
        for source, coefficients in self.sensitivities:
            if source.shared and not source.is_stated:
                roots.append(np.array([source.loadings(weights) for weights in coefficients.T]))
        return np.hstack(roots)

    def weakness(self) -> float:
        """1 / F of the instruments, in the worst direction (Cragg and Donald, 1993).

        That is the share by which a standard error changes the noise in the residuals. Limits rest on that noise at
        the fit alone, so it must be small. It is judged for white residuals, and for those that there are.
        """
        if not self._has_noisy_outputs:
            return 0.0
        score = self.score
        noise = score.regressors - score.basis @ (score.basis.T @ score.regressors)
        spreads = (score.inverse, self.covariance_root() / np.sqrt(np.mean(self.innovations**2) + SCALE_FLOOR))
        return max(float(np.linalg.norm(noise @ root[self.options.free], 2)) for root in spreads) ** 2 / len(noise)

    def damped(self) -> Self:
        """With the poles drawn in, if a slow one nearly cancels a zero. It may follow the noise, and so look strong."""
        shrinkage = np.exp(-DAMPING / len(self.steps) ** 0.5)
        A, B, _, _ = self.structure.matrices(self.params)
        poles, modes = eig(A, left=True, right=False)
        is_cancelled = (np.abs(modes.T @ B) < CANCELLED * np.abs(modes.T) @ np.abs(B)).all(axis=1)
        if not (np.abs(poles[is_cancelled]) > shrinkage).any():
            return self
        lags = np.zeros(self.structure.size)
        lags[self.structure.feedback] = [self.structure.terms[j].lag for j in self.structure.feedback]
        return replace(self, params=self.params * shrinkage ** np.tile(lags, self._outputs))

    def has_other_colour(self) -> bool:
        """Whether the residuals are correlated in a way that the entries do not explain."""
        return are_correlated(
            self._standardised.reshape(-1, self._outputs), self.structure.memory + DRIFT_LAGS, OTHER_COLOUR
        )

    @cached_property
    def _standardised(self) -> Floats:
        """The residuals, whitened for all the errors, and less what a fit with those weights would take off."""
        factor = self._factor(self._bands.sum(axis=0))
        basis = orthonormal(_solved(factor, self._of_free(self._regressors)))[1]
        residuals = _solved(factor, self._scatter)
        return residuals - basis @ (residuals @ basis)

    def influences(self) -> Floats:
        """How far the residuals of each step (down) have moved the parameters (across)."""
        terms = self.score.basis * _solved(self._whitening, self._scatter)[:, None]
        by_step = terms.reshape(len(self.steps), self._outputs, -1).sum(axis=1)
        return (by_step - by_step.mean(axis=0)) @ self.score.inverse.T

    def tests(self) -> list[FitTest]:
        """Whether the residuals are too large for the errors, if the size of each is stated for each step."""
        if not all(source.is_stated and source.error.root is None for source, _, _ in self.entries):
            return []
        residuals = self._standardised
        return chi_square_test(float(residuals @ residuals), len(residuals) - int(self.options.free.sum()))

    def linearised(self) -> list[LinearisedFit]:
        """For each output. The rows are in its unit, and their one source has the errors' size at their strongest."""
        score = self.score
        strongest = np.sqrt(np.linalg.eigvalsh(self._score_covariance()).max())
        jacobian = np.zeros((len(score.basis), len(self.params)))
        jacobian[:, self.options.free] = score.regressors
        parts = []
        for output in range(self._outputs):
            rows = slice(output, None, self._outputs)
            unit = float(np.exp(np.log(self._whitening[0, rows]).mean()))
            is_own = np.arange(len(self.params)) // self.structure.size == output
            parts.append(
                LinearisedFit(
                    self.steps,
                    unit * jacobian[rows] * is_own,
                    self.record.y[self.steps, output],
                    unit * self.innovations[rows],
                    sources_of(Gaussian(sd=unit * strongest), len(self.steps)),
                    np.empty(0, int),
                    sensitivities=self._listed_under(output),
                    excess=unit**2 * score.excess[rows],
                )
            )
        return parts

    def _listed_under(self, output: int) -> list[Sensitivity]:
        """The inputs' errors come after those of the last output."""
        columns = [min(entry.column, self._outputs - 1) for entry in self.entries]
        return [one for one, column in zip(self.sensitivities, columns, strict=True) if column == output]


def _solved(factor: Floats, columns: Floats, trans: str = "N") -> Floats:
    """The inverse of a banded Cholesky factor, or of its transpose, times a vector or some columns."""
    return lapack.dtbtrs(factor, columns.reshape(len(columns), -1), uplo="L", trans=trans)[0].reshape(columns.shape)
