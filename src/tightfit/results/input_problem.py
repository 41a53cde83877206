"""What a fit's `problem` answers differently when the inputs have errors."""

from typing import Any, NoReturn

from tightfit._utils.arrays import safe_lengths
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.estimation.estimate import PointFit
from tightfit.posteriors.inputs.posterior import InputPosterior
from tightfit.problem import Inference


class InputProblem(Inference):
    """A front end's problem derives from this first, and then from its ordinary one."""

    posterior: InputPosterior

    @one_blas_thread
    def least_squares(self) -> PointFit:
        """Least squares on the errors of both the readings and the inputs: York's estimate.

        Returns:
            A `PointFit`, with standard errors from the scatter of the residuals.

        >>> import tightfit as tf
        >>> data = {"x": [0, 1, 2, 3], "y": [0, 2, 1, 3]}
        >>> fit = tf.fit("y ~ x", data, noise=tf.Gaussian(sd=0.5), input_noise={"x": tf.Gaussian(sd=0.5)})
        >>> fit.problem.least_squares().params.round(2) + 0
        array([0., 1.])
        """
        posterior = self.posterior
        if not posterior.has_distribution:
            self._refuse("least_squares")
        params, root, _ = posterior.classical()
        readings, values, _ = posterior.model.linearised(posterior.model.frame, params)
        return PointFit(params, readings - values, safe_lengths(root))

    def minimax(self) -> NoReturn:
        """Refused: it would take the inputs as exact."""
        self._refuse("minimax")

    def sweep_bound(self, *arguments: Any, **options: Any) -> NoReturn:
        """Refused: it would take the inputs as exact."""
        self._refuse("sweep_bound")

    def extended(self, *arguments: Any, **options: Any) -> NoReturn:
        """Refused: every row's inputs would have to be adjusted again."""
        self._refuse("extended")

    def _refuse(self, question: str) -> NoReturn:
        raise InputError(f"{question} cannot allow for these errors in the inputs. Fit again without input_noise.")
