"""Telling the separate pieces of a cloud of draws."""

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.sampling.proposals import Proposal

_FEWEST = 10


def pieces(points: Floats) -> list[Ints]:
    """The members of each piece, largest first. A cloud is cut where some view of it shows a gap beyond chance."""
    done, pending = [], [np.arange(len(points))]
    while pending:
        members = pending.pop()
        own, (widest, side) = np.unique(points[members], axis=0), (5.0, None)
        if len(own) > 2 * _FEWEST + points.shape[1]:
            guide = Proposal.fitted(own)
            w = guide.standard(own)
            telling = np.linalg.eigh((w * np.einsum("ij,ij->i", w, w)[:, None]).T @ w)[1].T @ guide.inverse
            for view in (*np.eye(points.shape[1]), *telling):
                line, k = np.sort(own @ view), _FEWEST
                gaps, spans = np.diff(line)[k:-k], line[k:] - line[:-k]
                ratios = gaps / (np.maximum(spans[: -k - 1], spans[k + 1 :]) + 1e-300)
                if ratios.max() > widest:
                    cut = line[k + ratios.argmax()] + gaps[ratios.argmax()] / 2
                    widest, side = ratios.max(), points[members] @ view > cut
        if side is None:
            done.append(members)
        else:
            pending += [members[side], members[~side]]
    return sorted(done, key=len, reverse=True)
