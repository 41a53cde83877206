"""How the errors of the inputs act on the least-squares parameters; see Fuller, Measurement Error Models (1987)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Floats, safe_lengths
from tightfit.errors import InputError
from tightfit.likelihoods.learned.grid import grid_steps
from tightfit.posteriors.density import ParameterDensity
from tightfit.posteriors.derived import Displacement, MovedDensity, merged_root
from tightfit.posteriors.inputs.adjustment import Adjustment
from tightfit.posteriors.measurement import Measurement
from tightfit.solvers.squares import orthonormal

#: If the errors left in the inputs make up more than this share of what the rows seem to show, the rest is unsure.
MAX_FALSE_INFORMATION = 0.5
#: Errors of the inputs are minor if they are under this share of each row's variance, and would bias a fit that
#: ignored them by less than this share of its standard uncertainty, which costs 0.005 of coverage.
MINOR_VARIANCE = 0.25
MINOR_BIAS = 0.2
#: Residuals under this share of the model's values are only the computer's rounding.
ROUNDING_FLOOR = 1e-13
#: An implicit equation is sampled within so many standard errors of its fit.
IMPLICIT_REACH = 10.0
#: A value counts as steady from so many rows on. Fewer meet by chance, and gain little by being taken as independent.
STEADY_ROWS = 3
#: Errors of this many steps in all, the rounding included, spread the rounding: noise of 0.4 steps does.
SPREADING = 0.5


@dataclass(frozen=True)
class Sandwich:
    """For an `adjustment` that has settled."""

    adjustment: Adjustment

    @cached_property
    def _frame(self) -> tuple[Floats, Floats, Floats]:
        """The weighted Jacobian, what makes its columns orthonormal, and the slopes of those columns by the inputs."""
        own_sd = self.adjustment.covariance.own_sd
        rows = self.adjustment.tangent.jacobian / own_sd[:, None]
        root, _ = orthonormal(rows)
        return rows, root, self.adjustment.tangent.jacobian_slopes @ root / own_sd[:, None, None]

    def ordinary(self, widening: float) -> Measurement:
        """The measurement with exact inputs whose density is to be `corrected`.

        Adjusting would hide the readings' grid and the shape of their errors from the default noise. So where the
        inputs' errors are minor, the rows stay as they were read, with those errors that no residual can show.
        """
        measurement = self.adjustment.measurement
        if measurement.readings.is_implicit:
            # Its weights hold only near the fit. Far from it, the equation could shrink to 0 and seem to fit as well.
            reach = IMPLICIT_REACH * safe_lengths(self._frame[1])
            return self.adjustment.ordinary(widening).within(self.adjustment.tangent.params + np.outer([-1, 1], reach))
        if not self.is_minor:
            return self.adjustment.ordinary(widening)
        carried = self.adjustment.as_read(measurement).carried()
        unseen = [source for source in carried if source.input is not None and source.error.couples_rows]
        return replace(measurement, sources=(*measurement.of_readings, *unseen), inputs=None)

    def corrected(self, density: ParameterDensity) -> ParameterDensity:
        """That one's density, widened for the errors that are left in its inputs."""
        _ = self._stretch  # refuses errors that are too large
        steady = self._steady_root()
        params = self.adjustment.tangent.params
        if not steady.size:
            return MovedDensity(density, self._stretched, params, params)
        remark = "Rounded values that repeat may have one error in common, and the limits allow for that."
        return MovedDensity(density, self._stretched, params, params, [Displacement(steady)], [remark])

    def _stretched(self, steps: Floats) -> Floats:
        outward, inward = self._stretch
        return steps + outward @ (inward @ steps)

    @cached_property
    def is_minor(self) -> bool:
        """Whether the inputs' errors could as well be left among those that a fit learns from its residuals."""
        of_inputs = self.adjustment.measurement.of_inputs
        if self.adjustment.unknown_sd is None or any(source.error.center.any() for source in of_inputs):
            return False
        tangent = self.adjustment.tangent
        own_sd = self.adjustment.covariance.own_sd + ROUNDING_FLOOR * np.abs(tangent.values)
        input_sd = np.sqrt(self.adjustment.input_variances)
        shares = input_sd * tangent.slopes / own_sd[:, None]
        if ((shares**2).sum(axis=1) > MINOR_VARIANCE).any():
            return False
        rows, root, changes = self._frame
        flattening = np.einsum("ik,ika->a", shares * input_sd, changes)
        bending = (input_sd * tangent.bends * input_sd).sum(axis=1) / own_sd / 2 @ (rows @ root)
        return bool(np.linalg.norm(flattening) + np.linalg.norm(bending) < MINOR_BIAS)

    @cached_property
    def _stretch(self) -> tuple[Floats, Floats]:
        """Two matrices, whose product with a step of the parameters is what the ordinary fit leaves out of it.

        That fit takes the errors that are left in its inputs for more spread, and so is too sure. This is the sandwich
        variance, with a term for the uncertainty of an unknown size, on which the adjustment rests.
        """
        tangent = self.adjustment.tangent
        own_sd = self.adjustment.covariance.own_sd
        rows, root, changes = self._frame
        false = np.einsum("ik,ika,ikb->ab", self.adjustment.left_variances, changes, changes)
        if np.linalg.eigvalsh(false).max(initial=0.0) > MAX_FALSE_INFORMATION:
            names = " and ".join(self.adjustment.measurement.noisy_inputs.names)
            raise InputError(
                f"The errors in {names} are too large beside their spread for a probability to be stated. "
                "Spread the inputs further, or state limits with Bounded."
            )
        identity = np.eye(len(false))
        scatter = identity
        if self.adjustment.unknown_sd is not None:
            shape = (self.adjustment.unknown_sd / own_sd) ** 2
            input_sd = np.sqrt(self.adjustment.input_variances)
            shares = input_sd * tangent.slopes / own_sd[:, None]
            pull = np.einsum("ik,ika->a", shares * input_sd * shape[:, None], changes)
            scatter = identity + 2 * np.outer(pull, pull) / (shape @ shape)
        variances, axes = np.linalg.eigh(scatter)
        stretched = np.linalg.solve(identity - false, axes * np.sqrt(variances) @ axes.T)
        return root @ (stretched - identity), (rows @ root).T @ rows

    def _steady_root(self) -> Floats:
        """A root of the covariance that steady readings and inputs add to the parameters. It may have no columns.

        Rounded values that repeat may all be one true value, whose rounding error no number of rows averages away. An
        ordinary fit sees that from its repeated inputs, but errors in the inputs hide it. If the true values do differ,
        this only widens the limits. It must not weight the fit: within such rows the readings are flat at any slope.
        """
        adjustment = self.adjustment
        measurement = adjustment.measurement
        rows, root, _ = self._frame
        influences = rows @ root / adjustment.covariance.own_sd[:, None]
        found = [_in_common(measurement.y, _half_steps(adjustment), influences)]
        for source in measurement.of_inputs:
            if source.error.has_rounding:
                position = adjustment.position(source)
                is_spread = np.sqrt(adjustment.input_variances[:, position]) > SPREADING * 2 * source.error.size
                factors = np.where(is_spread, 0.0, source.error.size * adjustment.tangent.slopes[:, position])
                found.append(_in_common(measurement.noisy_inputs.values[:, position], factors, influences))
        return root @ merged_root([moves.T for moves in found])


def _half_steps(adjustment: Adjustment) -> Floats:
    """Of the readings, as stated or as the default noise would find them; 0 where their own noise spreads them."""
    y = adjustment.measurement.y
    errors = [source.error for source in adjustment.measurement.of_readings]
    steps = np.sum([np.zeros(len(y)), *(2 * error.size for error in errors if error.has_rounding)], axis=0)
    if not steps.any() and any(error.learns_shape for error in errors):
        found = grid_steps(y, adjustment.reading_sd * np.resize([1.0, -1.0], len(y)))
        steps = steps if found is None else found
    return np.where(adjustment.reading_sd > SPREADING * steps, 0.0, steps / 2)


def _in_common(values: Floats, half_steps: Floats, influences: Floats) -> Floats:
    """For each steady value (down), the move for a rectangular error of one standard deviation in all its rows."""
    _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
    moves = np.zeros((len(counts), influences.shape[1]))
    np.add.at(moves, groups, influences * half_steps[:, None] / np.sqrt(3))
    return moves[(counts >= STEADY_ROWS) & moves.any(axis=1)]
