"""The exit codes. Scripts depend on them, so they never change."""

from enum import IntEnum


class ExitCode(IntEnum):
    """Why a command did not end with 0."""

    #: The data contradict the model, a computation gave up, or some unit could not be fitted.
    NO_RESULT = 1
    #: An argument or a file cannot be used. The parser of the options exits with the same.
    BAD_INPUT = 2
    #: There is a result, but it fails its tolerances or is inconclusive.
    NOT_PASSED = 3
