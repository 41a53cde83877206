"""Following the caps of a cube: how deep, and with how many draws. This bears on size and time, not on coverage."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tightfit._utils import progress
from tightfit._utils.arrays import TINY, Floats, Ints
from tightfit.estimation.certify.caps import Cap, Depth
from tightfit.estimation.cloud import Cloud

#: Each level takes so many draws, and its share of so many more. The errors of many caps average out.
DRAWS_PER_CAP = 1500
SHARED_DRAWS = 50_000
#: Those suit a risk of exp(−16). A larger one has fewer levels, and gets the same draws in all.
USUAL_LOG_RISK = 16
#: The draws that pass a level must make the next one round. So no level has fewer than this many for each dimension,
#: counting from the first to the second number of dimensions.
DRAWS_PER_DIMENSION = 60
DIMENSIONS = (20, 100)
#: Draws are kept from a mass of so many risks on: one cap may take the whole risk, and the floor looks further in.
KEEP_FROM_RISKS = 4
#: The last level has a mass under this many risks, over the number of coordinates.
LAST_LEVEL_RISKS = 3

#: The first levels together keep about this share of their draws, but each at least so many of the first batch.
FIRST_KEEP = 0.2
FEWEST_BEYOND_FIRST = 100
#: The draws that pass a first level, as a share of those that count each later one.
FIRST_PASSING = 0.13

#: No cap gets under this share of the usual draws.
LEAST_EFFORT = 0.5
#: The guesses of the caps' masses are rough, so they are raised to this power.
TEMPERING = 0.6
#: A cap whose spread is under this share of the widest holds nothing.
NEGLIGIBLE_SPREAD = 0.1


class FollowedCap(NamedTuple):
    """A cap that was followed, with the draws that it kept, their cells, and the weights of the cells."""

    cap: Cap
    z: Floats
    cell: Ints
    weights: Floats


def follow_all(cloud: Cloud, caps: list[Cap], risk: float, close: float) -> tuple[list[FollowedCap], int]:
    """Follow some caps deep enough for a risk, or until they come `close` to their limits.

    Returns:
        The caps that did not end within their first level, and the number of draws that counted. The cube must hold
        the other caps whole.
    """
    if not caps:
        return [], 0
    usual = (DRAWS_PER_CAP + SHARED_DRAWS / max(len(caps), 2)) * max(1.0, USUAL_LOG_RISK / -np.log(risk))
    fewest = DRAWS_PER_DIMENSION * int(np.clip(cloud.matrix.shape[1] + 2, *DIMENSIONS))
    depth = Depth(max(int(usual), fewest), KEEP_FROM_RISKS * risk, LAST_LEVEL_RISKS * risk / len(cloud.mean), close)
    starts = _first_level(cloud, caps, depth)
    draws = np.maximum(usual * _efforts(cloud, caps, risk), fewest)

    followed = []
    with progress.task("Following the tails", len(caps)) as advance:
        for cap, points, count in zip(caps, starts, draws, strict=True):
            if len(points) < cloud.sampler.chains or cap.limit - cap.levels[-1] <= close:
                cap.levels.clear()
            else:
                cap.follow(cloud.sampler, cloud.matrix, replace(depth, draws=int(count)), points)
                followed.append(
                    FollowedCap(cap, np.concatenate(cap.z, axis=1), np.concatenate(cap.cell), cap.weights())
                )
            advance()
    shared = caps[0].counts[0].sum()
    return followed, int(shared + sum(np.sum(cap.counts[1:]) for cap in caps))


def _first_level(cloud: Cloud, caps: list[Cap], depth: Depth) -> list[Floats]:
    """One batch of draws counts the first level of every cap, so that level can lie far out. Returns the starts."""
    # The level lies well inside the place from which draws are kept, so none of this batch need be.
    share = max(FIRST_KEEP / max(len(caps), 2), 2 * depth.keep_from, FEWEST_BEYOND_FIRST / len(cloud.chain))
    levels = [cap.next_level(cap.sign * cloud.z[cap.axis], share) for cap in caps]

    counts = np.zeros(cloud.sampler.chains, int)
    points: list[list[Floats]] = [[] for _ in caps]
    chains: list[list[Ints]] = [[] for _ in caps]
    for draws in cloud.fresh_draws(int(FIRST_PASSING * depth.draws / share)):
        counts += np.bincount(draws.chain, minlength=len(counts))
        z = cloud.project(draws.points)
        for k, cap in enumerate(caps):
            passing = np.flatnonzero(cap.sign * z[cap.axis] > levels[k])
            points[k].append(draws.points[passing])
            chains[k].append(draws.chain[passing])
    for cap, passing_chains in zip(caps, chains, strict=True):
        cap.count(counts, np.concatenate(passing_chains))
    return [np.concatenate(parts) for parts in points]


def _efforts(cloud: Cloud, caps: list[Cap], risk: float) -> Floats:
    """Each cap's draws, as a multiple of the usual number. Caps that will hold more of the risk get more.

    Their shares are guessed from the first level, as if the tails were Gaussian.
    """
    spreads = np.array([cap.levels[-1] - cap.sign * cloud.mean[cap.axis] for cap in caps]).clip(TINY)
    ratios = (spreads / spreads.max()).clip(NEGLIGIBLE_SPREAD)
    shares = risk ** ((1 / ratios**2 - 1) * TEMPERING)
    return LEAST_EFFORT + (1 - LEAST_EFFORT) * shares / shares.mean()
