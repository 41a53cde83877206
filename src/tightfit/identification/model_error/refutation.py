"""Whether a model plainly lacks dynamics. That refutes a stated noise, and otherwise asks for higher orders."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from tightfit._utils.arrays import TINY, Floats
from tightfit.errors import NoiseModelError
from tightfit.identification.feedback import misfit
from tightfit.identification.model import SystemModel
from tightfit.identification.model_error.learning import MOST_STEPS, NOISE_LAGS
from tightfit.identification.model_error.system import ModelError
from tightfit.identification.sensor.output_error import interpolated
from tightfit.noise import Noise
from tightfit.results.solution import Solution

#: A tenth of the level at which the noise's distribution is refused, so that few right models are refused in all.
REFUTATION_LEVEL = 1e-4
#: Residuals are cut off at so many standard deviations, so that one from a heavy tail refutes nothing.
LARGEST_RESIDUAL = 4.0
#: Advice rests on at most this many steps, so that it is quick, and a slight model error in a long record gets none.
STEPS_FOR_ADVICE = 2000


def require_no_missing_dynamics(model: SystemModel, solution: Solution) -> None:
    """Raise NoiseModelError if past inputs foretell the residuals, which a stated independent noise rules out."""
    options = model.statement.options
    if options.model_error is not None:
        return
    is_tested = [_is_tested(noise) for noise in options.noises]
    for prefix, residuals, fitted, filtered in _regressions(model, solution, is_tested, MOST_STEPS):
        explained = misfit(fitted, residuals) - misfit(np.c_[fitted, filtered], residuals)
        p_value = float(special.chdtrc(filtered.shape[1], max(explained, 0.0)))
        if p_value < REFUTATION_LEVEL:
            raise NoiseModelError(
                f"{prefix}The residuals follow past inputs, so the plant has dynamics that the model lacks, and "
                "the stated noise leaves no room for them. Raise the orders (orders() ranks them), or leave the "
                "noise's size to the fit, which then allows for them. model_error=0 says that the orders are right.",
                p_value,
            )


def advice_on_orders(model: SystemModel, solution: Solution) -> list[str]:
    """A note for each output whose learned model error is plainly there, by an F test that allows for colour."""
    if not model.learns_model_error:
        return []
    notes = []
    is_learned = model.statement.options.learns_size
    # The Jacobian is left out, since that of a fitted colour holds a trace of the residuals themselves.
    for prefix, residuals, _, filtered in _regressions(model, solution, is_learned, STEPS_FOR_ADVICE):
        past = np.column_stack([np.roll(residuals, lag) for lag in range(1, NOISE_LAGS + 1)])
        added = filtered.shape[1]
        freedom = len(residuals) - NOISE_LAGS - added
        left = misfit(np.c_[past, filtered], residuals) + TINY
        ratio = max(misfit(past, residuals) / left - 1, 0.0) * freedom / added
        if freedom > 0 and special.fdtrc(added, freedom, ratio) < REFUTATION_LEVEL:
            notes.append(
                f"{prefix}The residuals follow past inputs, so the model lacks much of the plant, and that widens "
                "those limits. Try higher orders or another delay: orders() ranks them."
            )
    return notes


def _regressions(
    model: SystemModel, solution: Solution, wanted: list[bool], steps: int
) -> Iterator[tuple[str, Floats, Floats, Floats]]:
    """For each wanted output: its prefix, and its standardised residuals, Jacobian and filtered inputs."""
    if model.statement.options.input_noise or not model.structure.inputs or not any(wanted):
        return
    record = model.record.part(slice(steps))
    filters = ModelError.beside(model.structure, record, solution.params).filters
    experiments = np.split(interpolated(record.u), np.flatnonzero(record.ages == 0)[1:])
    filtered = np.concatenate([filters.from_level(u, u[0]) for u in experiments]).reshape(len(record.u), -1)
    for own, is_wanted in zip(model.linearised(solution), wanted, strict=False):
        # Where the outputs are joined, the residuals are not those of one source each.
        if not is_wanted or own.sensitivities is not None:
            continue
        rows = (own.positions < len(filtered)) & ~np.isin(own.positions, own.wild)
        sizes = np.hypot.reduce([source.sd for source in own.sources])[rows, None]
        if rows.any() and np.isfinite(sizes).all() and sizes.all():
            residuals = (own.residuals[rows] / sizes[:, 0]).clip(-LARGEST_RESIDUAL, LARGEST_RESIDUAL)
            yield own.prefix, residuals, own.jacobian[rows] / sizes, filtered[own.positions[rows]] / sizes


def _is_tested(noise: Noise) -> bool:
    """Errors with limits need no test: missing dynamics soon take a reading past them, which is a conflict."""
    traits = noise.template()
    is_independent = not traits.couples_rows and not any(part.is_shared for part in noise.parts)
    return noise.is_stated and traits.has_distribution and not traits.is_bounded and is_independent
