"""The two ways in which a programme has no solution."""

from tightfit._utils.arrays import Floats


class EmptySet(Exception):
    """No point lies in all the strips."""


class UnboundedSet(Exception):
    """The set is unbounded along `directions`, or too close to that for double precision to tell."""

    def __init__(self, directions: Floats) -> None:
        super().__init__()
        self.directions = directions
