"""The test that a model with a stated noise lacks no dynamics."""

import numpy as np
from scipy import special

from tightfit.errors import NoiseModelError
from tightfit.identification.feedback import misfit
from tightfit.identification.model import SystemModel
from tightfit.identification.model_error.learning import MOST_STEPS
from tightfit.identification.model_error.system import ModelError
from tightfit.identification.sensor.output_error import interpolated
from tightfit.noise import Noise
from tightfit.results.solution import Solution

#: A tenth of the level at which the noise's distribution is refused, so that few right models are refused in all.
REFUTATION_LEVEL = 1e-4
#: Residuals are cut off at so many standard deviations, so that one from a heavy tail refutes nothing.
LARGEST_RESIDUAL = 4.0


def require_no_missing_dynamics(model: SystemModel, solution: Solution) -> None:
    """Raise NoiseModelError if past inputs foretell the residuals, which a stated independent noise rules out."""
    options = model.statement.options
    is_tested = [_is_tested(noise) for noise in options.noises]
    if options.model_error is not None or options.input_noise or not model.structure.inputs or not any(is_tested):
        return
    record = model.record.part(slice(MOST_STEPS))
    filters = ModelError.beside(model.structure, record, solution.params).filters
    experiments = np.split(interpolated(record.u), np.flatnonzero(record.ages == 0)[1:])
    filtered = np.concatenate([filters.from_level(u, u[0]) for u in experiments]).reshape(len(record.u), -1)
    for own, tested in zip(model.linearised(solution), is_tested, strict=False):
        # Where the outputs are joined, the residuals are not those of one source each.
        if not tested or own.sensitivities is not None:
            continue
        rows = (own.positions < len(filtered)) & ~np.isin(own.positions, own.wild)
        sizes = np.hypot.reduce([source.sd for source in own.sources])[rows, None]
        fitted = own.jacobian[rows] / sizes
        wider = np.c_[fitted, filtered[own.positions[rows]] / sizes]
        residuals = (own.residuals[rows] / sizes[:, 0]).clip(-LARGEST_RESIDUAL, LARGEST_RESIDUAL)
        explained = misfit(fitted, residuals) - misfit(wider, residuals)
        p_value = float(special.chdtrc(filtered.shape[1], max(explained, 0.0)))
        if p_value < REFUTATION_LEVEL:
            raise NoiseModelError(
                f"{own.prefix}The residuals follow past inputs, so the plant has dynamics that the model lacks, and "
                "the stated noise leaves no room for them. Raise the orders (orders() ranks them), or leave the "
                "noise's size to the fit, which then allows for them. model_error=0 says that the orders are right.",
                p_value,
            )


def _is_tested(noise: Noise) -> bool:
    """Errors with limits need no test: missing dynamics soon take a reading past them, which is a conflict."""
    traits = noise.template()
    is_independent = not traits.couples_rows and not any(part.is_shared for part in noise.parts)
    return noise.is_stated and traits.has_distribution and not traits.is_bounded and is_independent
