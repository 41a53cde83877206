"""Tests of coverage that can fail: on a fixed number of records, or on as many as it takes to decide."""

from functools import cache
from math import log

from scipy import stats

#: The chance that limits which miss at exactly the stated risk are failed.
FALSE_ALARM = 0.01
#: The same in a sequential test. There a small one costs hardly any records, and hundreds of cases take the test.
SEQUENTIAL_FALSE_ALARM = 0.001
#: The least chance that limits which miss twice as often, such as 90 % for a nominal 95 %, are failed.
POWER = 0.9
#: A sequential test gives up here. At a risk of 0.05, the rate that is hardest to decide takes some 500 on average.
MOST_ROUNDS = 5000


def most_misses(records, risk):
    """The most misses that are compatible with the risk."""
    return int(stats.binom.isf(FALSE_ALARM, records, risk))


def covers_at_rate(missed, risk=0.05):
    """Whether these independent records, True for each that missed the truth, agree with the risk.

    Too few records to tell the risk from twice the risk are an error in the test. At a risk of 0.05 it takes
    400 of them, at 0.1 it takes 200, and at 0.2 it takes 80.
    """
    records = len(missed)
    allowed = most_misses(records, risk)
    power = stats.binom.sf(allowed, records, 2 * risk)
    assert power >= POWER, f"{records} records would catch twice the risk with a chance of only {power:.2f}"
    return sum(map(bool, missed)) <= allowed


def covers_sequentially(misses, risk=0.05, poor_risk=None):
    """Whether records miss at the rate `risk` or less, and not at `poor_risk`, which is twice that by default.

    `misses(seed)` simulates a record and says whether it missed the truth; or it gives a list, for several records.
    This is Wald's sequential probability ratio test (1945). It has the power of `covers_at_rate`, and takes about a
    third as many records on average.
    """
    poor_risk = poor_risk or 2 * risk
    log_ratio = 0.0
    for seed in range(MOST_ROUNDS):
        outcomes = misses(seed)
        for missed in outcomes if isinstance(outcomes, list) else [outcomes]:
            log_ratio += log(poor_risk / risk) if missed else log((1 - poor_risk) / (1 - risk))
        if log_ratio <= log(1 - POWER):
            return True
        if log_ratio >= -log(SEQUENTIAL_FALSE_ALARM):
            return False
    raise AssertionError(f"{MOST_ROUNDS} rounds did not tell a risk of {risk} from one of {poor_risk}")


def poorly_covered(misses, cases, risk, poor_risk):
    """The cases that miss at `poor_risk`, and "together" if all of them miss at twice the `risk` on average.

    `misses(case, seed)` simulates a record. This is for cases too many or too slow to hold each to twice the risk. The
    average alone would not do, since those that cover well hide one that does not.
    """
    misses = cache(misses)
    poor = [case for case in cases if not covers_sequentially(lambda seed, c=case: misses(c, seed), risk, poor_risk)]
    if not covers_sequentially(lambda seed: [misses(case, seed) for case in cases], risk):
        poor.append("together")
    return poor
