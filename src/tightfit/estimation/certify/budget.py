"""How many draws to spend on a certificate. These numbers trade time against size, and never touch the coverage."""

import math

from scipy import special

from tightfit._utils.arrays import Floats
from tightfit.estimation.cloud import FEWEST_DRAWS, quantiles
from tightfit.sampling.draws import Sampler

#: The share of the radius that the allowance for chance should cost.
MARGIN = 0.007
#: A first batch says little about a quantile that leaves fewer draws than this outside.
FEWEST_PILOT_EVENTS = 40
#: A low confidence would ask for so few draws that the radius scattered, so at least two standard errors are planned.
LOWEST_SCORE = 2.0
#: The draws outside the ball, for each squared standard error: its count is then known to between 18 % and 1.1 %.
FEWEST_EVENTS = 30
MOST_EVENTS = 8000
#: A risk near 1 would ask for draws without end. It gets this many more than its events need.
MOST_DRAWS_INSIDE = 2e6

#: The margin grows as 1 / sqrt(draws), so a ninth of the draws triples it. That is the most that cost may save.
MAX_SAVING = 9
#: Any sampler that evaluates a density saves this much, for half as much margin again.
DENSITY_SAVING = 2.2
#: The saving grows with the evaluations that an independent draw takes, in units of this many.
EVALUATIONS_PER_SAVING = 3
#: No saving leaves fewer draws than this outside the ball.
MIN_TAIL_DRAWS = 400


def neighbours(risk: float) -> list[float]:
    """The risks at twice, once and half the odds."""
    return [2 * risk / (1 + risk), risk, risk / (2 - risk)]


def pilot_risk(risk: float, draws: int) -> float:
    """The risk, or the smallest that so many draws can show."""
    return max(risk, FEWEST_PILOT_EVENTS / draws)


def draws_wanted(distances: Floats, risk: float, confidence: float) -> int:
    """The independent draws that keep the margin, given a first batch's distances from the centre.

    With k draws outside, the risk is uncertain by a share 1 / sqrt(k). The radius is uncertain by that times its
    sensitivity, which is how fast its logarithm grows as that of the odds falls.
    """
    inner, radius, outer = quantiles(distances, neighbours(pilot_risk(risk, len(distances))))
    sensitivity = (outer - inner) / (radius * math.log(4)) if radius > 0 else 0.0
    score = max(float(special.ndtri(confidence)), LOWEST_SCORE)
    events = score**2 * min(max((sensitivity / MARGIN) ** 2, FEWEST_EVENTS), MOST_EVENTS)
    outside = min(events / (1 - risk), MOST_DRAWS_INSIDE * risk + events)
    return int(max(outside / risk, FEWEST_DRAWS))


def draws_afforded(ideal: int, sampler: Sampler, design_effect: float, risk: float) -> int:
    """The independent draws to aim for. Where they are costly, a wider margin is worth the time that it saves."""
    least_saving = DENSITY_SAVING if sampler.effort else 1
    saving = min(max(design_effect * sampler.effort / EVALUATIONS_PER_SAVING, least_saving), MAX_SAVING)
    fewest = min(ideal, MIN_TAIL_DRAWS / risk)
    return int(max(min(ideal / saving, sampler.affordable / design_effect), fewest))
