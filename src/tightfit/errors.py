"""What tightfit raises. Each error says what to do next and carries its evidence."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `tightfit --help` imports this module, and must not wait for NumPy
    from numpy.typing import ArrayLike


class TightfitError(Exception):
    """The base of every error that tightfit raises on purpose.

    Example:
        >>> import tightfit as tf
        >>> try:
        ...     tf.fit("y ~ 1", {"y": [0.0, 3.0]}, noise=tf.Bounded(bound=1))
        ... except tf.TightfitError as error:
        ...     print(type(error).__name__, error.rows, round(error.factor, 3))
        InconsistentDataError [0, 1] 1.5
    """


class InputError(TightfitError, ValueError):
    """An argument or a file cannot be used as given.

    Example:
        >>> import tightfit as tf
        >>> try:
        ...     tf.Uniform(bound=-1)
        ... except tf.InputError as error:
        ...     print(error)
        bound must be at least 0, not -1.
    """


class InconsistentDataError(TightfitError):
    """No parameters agree with every reading.

    Attributes:
        rows: labels of readings that cannot all hold together (positions, for plain arrays).
        factor: how many times wider the error limits must be, about their midpoints, for a fit to exist. For a
            nonlinear model it is a factor that is enough, and a smaller one may do. It is infinite if no widening is
            known to help, and NaN from a filter.
        sensors: from a filter, the names of the sensors whose readings conflict.

    Example:
        >>> import tightfit as tf
        >>> try:
        ...     tf.fit("y ~ 1", {"y": [0.0, 1.0, 3.0]}, noise=tf.Bounded(bound=1))
        ... except tf.InconsistentDataError as error:
        ...     print(error.rows, round(error.factor, 3))
        [0, 2] 1.5
    """

    def __init__(
        self, message: str, rows: Sequence[Hashable] = (), factor: float = float("inf"), sensors: Sequence[str] = ()
    ) -> None:
        super().__init__(message)
        self.rows = list(rows)
        self.factor = factor
        self.sensors = list(sensors)


class UnboundedError(TightfitError):
    """The readings do not determine what was asked for.

    Attributes:
        directions: one unit vector a row, along which the parameters can move without limit.

    Example:
        >>> import tightfit as tf
        >>> try:
        ...     tf.estimate([[1, 0], [2, 0], [3, 0]], [1, 2, 3], noise=tf.Uniform(bound=1))
        ... except tf.UnboundedError as error:
        ...     print(abs(error.directions).round().tolist())
        [[0.0, 1.0]]
    """

    def __init__(self, message: str, directions: "ArrayLike" = ()) -> None:
        super().__init__(message)
        self.directions = directions


class NoiseModelError(TightfitError):
    """The residuals refute the stated distribution of the errors.

    Attributes:
        p_value: at most the chance of so poor a match if that distribution were right.

    Example:
        >>> import tightfit as tf
        >>> try:
        ...     tf.fit("y ~ 1", {"y": [0.0, 1.0, 3.0]}, noise=tf.Gaussian(sd=0.01))
        ... except tf.NoiseModelError as error:
        ...     print(error.p_value < 0.001)
        True
    """

    def __init__(self, message: str, p_value: float = 0.0) -> None:
        super().__init__(message)
        self.p_value = p_value


class ConvergenceError(TightfitError):
    """A computation used up its work budget without a result that can be trusted.

    Example:
        >>> import tightfit as tf
        >>> issubclass(tf.ConvergenceError, tf.TightfitError)
        True
    """
