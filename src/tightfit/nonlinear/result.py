"""A fitted nonlinear model."""

from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import TINY, Floats
from tightfit._utils.fields import Fields
from tightfit._utils.threads import one_blas_thread
from tightfit.nonlinear.curve import CurveModel, CurveRecipe
from tightfit.nonlinear.problem import CurveProblem
from tightfit.nonlinear.statement import MAX_PARAMETERS
from tightfit.results.production.fits import Fits
from tightfit.results.table_fit import TableFit
from tightfit.sampling.pieces import pieces

#: Pieces are looked for among so many draws, and a summary lists so many.
PIECE_DRAWS = 10_000
LISTED_PIECES = 12
#: A parameter ranges over decades if its size at this quantile is under this share of that at the opposite one.
DECADES_QUANTILE = 0.02
DECADES_RATIO = 1e-3


class CurveFit(TableFit):
    """What `curve_fit` returns.

    >>> import tightfit as tf
    >>> fit = tf.curve_fit("a**t", {"t": [1, 2, 3]}, [2.0, 4.1, 7.9], start={"a": 1}, noise=tf.Gaussian())
    >>> fit.predict({"t": [4]})["value"].round().tolist()
    [16.0]
    """

    model: CurveModel
    problem: CurveProblem

    @classmethod
    def from_plain(cls, content: Fields) -> Self:
        """The fit that `save` wrote."""
        return cls.restored(CurveModel.from_plain(content.part("model")), content)

    @cached_property
    def _pieces(self) -> list[Floats]:
        drawn = self.solution.bands.drawn
        points = drawn.draws.points[:: 1 + len(drawn.draws.points) // PIECE_DRAWS]
        params = drawn.sampler.parameters(points)
        free = params[:, self.problem.measurement.parameters.free]
        # A parameter that ranges over decades has gaps between its largest draws, but none between their logarithms.
        small, large = np.quantile(np.abs(free), [DECADES_QUANTILE, 1 - DECADES_QUANTILE], axis=0) + TINY
        logarithms = np.sign(free) * (np.log(np.abs(free) + small) - np.log(small))
        viewed = np.where(small < DECADES_RATIO * large, logarithms, free / large)
        return [params[members] for members in pieces(viewed)]

    @one_blas_thread
    def pieces(self) -> pd.DataFrame:
        """The separate pieces that the draws fall into, heaviest first. One of under about 0.1 % is not seen.

        Returns:
            A row for each piece and parameter. `weight` is the piece's probability and `value` a typical point.
            `lowest` and `highest` are the extent of its draws, and no guarantee.

        >>> import tightfit as tf
        >>> fit = tf.curve_fit("a**2", {}, [3.9, 4.1], bounds={"a": (-3, 3)}, noise=tf.Gaussian(sd=0.1))
        >>> sorted(fit.pieces()["value"].round(1))
        [-2.0, 2.0]
        """
        total = sum(map(len, self._pieces))
        tables = []
        for params in self._pieces:
            columns = {
                "weight": len(params) / total,
                "value": self.problem.fitted.typical_of(params),
                "lowest": params.min(axis=0),
                "highest": params.max(axis=0),
            }
            tables.append(pd.DataFrame(columns, list(self.problem.names)))
        return pd.concat(tables, keys=range(len(tables)), names=["piece", "name"])

    def notes(self) -> list[str]:
        notes = super().notes()
        if not self.solution.risk:
            return notes
        return [*notes, *self._bound_notes(), *self._prior_notes(), *self._piece_notes()]

    def _bound_notes(self) -> list[str]:
        solution = self.problem.fitted.solution
        held = self.problem.measurement.parameters.named(solution.held_by_bounds())
        if not held:
            return []
        return [f"The readings would fit clearly better beyond the bounds of {checks.listed(held)}. Check those."]

    def _prior_notes(self) -> list[str]:
        parameters = self.problem.measurement.parameters
        if parameters.is_uniform:
            return ["The prior is uniform within the bounds."]
        notes = ["The prior is the invariant one (Jeffreys'), which does not depend on how the model is written."]
        box = np.array([self.estimate.lower, self.estimate.upper])[:, parameters.free]
        open_ended = parameters.named(np.isinf(box).any(axis=0))
        if open_ended:
            notes.append(f"The readings leave {checks.listed(open_ended)} without a limit on one side or on both.")
        passed_over = self.problem.fitted.solution.passed_over
        if len(passed_over):
            notes.append(
                f"Other parameters give the same curve, such as {parameters.described(passed_over[0])}. The limits are "
                "for the solution nearest to the start. With finite bounds they would hold every solution within those."
            )
        return notes

    def _piece_notes(self) -> list[str]:
        # Among the parameters of many groups draws are costly, and only the search could have found another piece.
        is_plain = len(self.problem.names) > MAX_PARAMETERS and len(self.problem.fitted.solution.modes.points) == 1
        if is_plain or len(self._pieces) == 1:
            return []
        notes = [f"The set has {len(self._pieces)} separate pieces, which one box describes poorly."]
        for k, piece in list(self.pieces().groupby("piece"))[:LISTED_PIECES]:
            near = ", ".join(f"{name} = {value:.6g}" for (_, name), value in piece["value"].items())
            notes.append(f"Piece {k} has a probability of about {piece['weight'].iloc[0]:.2g}, near {near}.")
        return notes


def restored_run(content: Fields) -> Fits[CurveFit]:
    """The production run that `save` wrote."""
    return Fits.restored(CurveRecipe.from_plain(content.part("model")), CurveFit, content)
