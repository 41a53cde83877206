"""A test of coverage that can fail: pool the records of many cases, and judge their misses together."""

from scipy import stats

#: The chance that limits which miss at exactly the stated risk are failed.
FALSE_ALARM = 0.01
#: The least chance that limits which miss twice as often, such as 90 % for a nominal 95 %, are failed.
POWER = 0.9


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
