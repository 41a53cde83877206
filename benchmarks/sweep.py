"""Time each public call at sizes from 1 to a million, and flag the cliffs.

A size is flagged if it takes clearly longer than a larger one, or if the time grows much faster than the size.
Times are the processor's, on one thread. It needs Unix. The exit status is 1 if anything is flagged.
"""

import argparse
import os
import re
import signal
import sys
from contextlib import contextmanager

from benchmarks.harness import PROCESSOR_TIME, duration, once, use_one_thread

SIZES = (1, 3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000, 300_000, 1_000_000)
#: A size is flagged at so many times the time of a larger one, or of what linear growth from the last one would give.
CLEARLY = 2.0
#: Smaller differences than this, in seconds, trouble nobody.
NOTICEABLE = 0.01
#: A size is timed again, since it may be the first to need some kernel, and the quickest run counts. Short runs, of up
#: to so many seconds in all, are repeated more often.
FEWEST_REPEATS = 2
MOST_REPEATS = 4
REPEATED_SECONDS = 0.15
#: A size is given up at so many times the limit. The last one was within the limit, so that is a cliff too.
PATIENCE = 20


class GivenUp(BaseException):
    """It is no `Exception`, so that the code under test does not catch it."""


@contextmanager
def within(seconds):
    """Raise GivenUp after so much processor time. A running kernel ends first."""

    def give_up(*_):
        raise GivenUp

    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def flags(times):
    """What is wrong with a series, given as the seconds by rising size."""
    found = []
    sizes = list(times)
    for k, size in enumerate(sizes):
        quickest = min(sizes[k:], key=times.get)
        if _clearly_longer(times[size], times[quickest]):
            found.append(f"{size:,} takes {times[size] / times[quickest]:.1f} times as long as {quickest:,}")
        last = sizes[max(k - 1, 0)]
        if _clearly_longer(times[size], times[last] * size / last):
            found.append(f"from {last:,} to {size:,} the time grows {times[size] / times[last]:.0f} times")
    return found


def _clearly_longer(seconds, expected):
    return seconds > max(CLEARLY * expected, expected + NOTICEABLE)


def timed(series, size):
    """The seconds of a first call, and if the series keeps anything between calls, of a later one."""
    runs = []
    while len(runs) < FEWEST_REPEATS or (len(runs) < MOST_REPEATS and sum(map(sum, runs)) < REPEATED_SECONDS):
        call = series.prepare(size)
        runs.append([once(call) for _ in range(2 if series.keeps else 1)])
    return [min(times) for times in zip(*runs, strict=True)]


def swept(series, limit):
    """The times by size until a call passes the limit, why any sizes were refused, and any that was given up."""
    from tightfit import TightfitError

    times = {}
    refused = {}
    for size in SIZES:
        try:
            if not times:
                series.prepare(size)()  # loads the kernels
            with within(PATIENCE * limit):
                times[size] = timed(series, size)
        except TightfitError as error:
            refused[size] = str(error).splitlines()[0]
            continue
        except GivenUp:
            return times, refused, size
        if max(times[size]) > limit:
            break
    return times, refused, None


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression, to choose series by name")
    parser.add_argument("--limit", type=float, default=3.0, help="a series ends at a call of more seconds than this")
    options = parser.parse_args()
    use_one_thread()
    os.environ[PROCESSOR_TIME] = "1"
    from benchmarks.sweep_series import SERIES

    names = [name for name in SERIES if re.search(options.pattern, name)]
    if not names:
        parser.error(f"no series matches {options.pattern!r}")
    flagged = 0
    for name in names:
        times, refused, given_up = swept(SERIES[name], options.limit)
        print(name)
        for label, column in zip(("first", "later"), zip(*times.values(), strict=True), strict=False):
            by_size = dict(zip(times, column, strict=True))
            print(f"  {label}:", "; ".join(f"{size:,}: {duration(value)}" for size, value in by_size.items()))
            for flag in flags(by_size):
                flagged += 1
                print("  CLIFF:", flag)
        if not times:
            flagged += 1
            print("  NOT TIMED at any size")
        if given_up:
            flagged += 1
            print(f"  CLIFF: {given_up:,} was given up after {duration(PATIENCE * options.limit)}")
        if refused:
            print("  refused:", "; ".join(f"{size:,}" for size in refused), f"({refused[max(refused)]})")
        sys.stdout.flush()
    print(f"{flagged} flags in {len(names)} series.")
    return 1 if flagged else 0


if __name__ == "__main__":
    sys.exit(main())
