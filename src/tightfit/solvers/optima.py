"""The answers of several linear programmes on the same rows."""

from dataclasses import dataclass

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Optima:
    """One row for each goal.

    Attributes:
        vertices: where the goal is largest.
        bases: the rows that meet there.
        duals: their multipliers, with goal ≈ duals @ rows[bases].
        solved: false where the set was found empty or unbounded. The vertex then means nothing.
    """

    vertices: Floats
    bases: Ints
    duals: Floats
    solved: Bools

    @property
    def deciding(self) -> Ints:
        """The rows that some optimum rests on."""
        return np.flatnonzero(np.bincount(self.bases[self.duals != 0]))


def multiplier_matrix(bases: Ints, duals: Floats) -> tuple[Ints, Floats]:
    """The rows that have a multiplier for some goal, and the multiplier of each (across) for each goal (down)."""
    goals, places = np.nonzero(duals)
    members = bases[goals, places]
    rows = np.flatnonzero(np.bincount(members))
    matrix = np.zeros((len(duals), len(rows)))
    matrix[goals, np.searchsorted(rows, members)] = duals[goals, places]
    return rows, matrix


def box_goals(size: int) -> Floats:
    """The goals whose maxima make a box: each coordinate, and then each one's negative."""
    return np.concatenate([np.eye(size), -np.eye(size)])
