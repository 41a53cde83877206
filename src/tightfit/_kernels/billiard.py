"""The billiard walk, in single precision, on a body that has been made round."""

import numpy as np

from tightfit._kernels.jit import fast, helper
from tightfit._kernels.lanes import (
    WIDTH,
    counting,
    divide,
    larger,
    largest,
    load,
    multiply_add,
    spread,
    store,
    where_less,
)
from tightfit._kernels.randomness import normal_pair, uniform
from tightfit._utils.arrays import Floats, Ints

f32 = np.float32
FACET_BLOCK = 2 * WIDTH
TOGETHER = 4  # chains that take turns, so that one computes while another waits for a division


@helper
def _launch(columns: Floats, offsets: Floats, x: Floats, v: Floats, slack: Floats, speed: Floats, slot: int) -> None:
    """Each wall's slack and closing speed, afresh."""
    n, walls = columns.shape
    for i in range(0, walls, FACET_BLOCK):
        gap, gap2 = load(offsets, i), load(offsets, i + WIDTH)
        rate = rate2 = spread(0.0)
        for j in range(n):
            a, a2 = load(columns, j * walls + i), load(columns, j * walls + i + WIDTH)
            here, heading = spread(-x[slot, j]), spread(v[slot, j])
            gap, gap2 = multiply_add(a, here, gap), multiply_add(a2, here, gap2)
            rate, rate2 = multiply_add(a, heading, rate), multiply_add(a2, heading, rate2)
        store(slack, slot * walls + i, gap)
        store(slack, slot * walls + i + WIDTH, gap2)
        store(speed, slot * walls + i, rate)
        store(speed, slot * walls + i + WIDTH, rate2)


@helper
def _bounce(
    gram: Floats, slack: Floats, speed: Floats, slot: int, wall: int, flight: float, kick: float
) -> tuple[int, float]:
    """Fly, reflect off `wall`, and return the next wall and the time to it.

    One row of the Gram matrix updates every speed, so a bounce costs O(walls) and not O(walls × n).
    """
    walls = gram.shape[1]
    elapsed, push, least, one = spread(-flight), spread(-kick), spread(1e-9), spread(1.0)
    index, soonest, which = counting(), spread(1e-30), spread(0.0)
    for block in range(walls // WIDTH):
        at = slot * walls + block * WIDTH
        rate = load(speed, at)
        gap = multiply_add(elapsed, rate, load(slack, at))
        rate = multiply_add(push, load(gram, wall * walls + block * WIDTH), rate)
        store(slack, at, gap)
        store(speed, at, rate)
        urgency = divide(rate, larger(gap, least))
        which = where_less(soonest, urgency, index, which)
        soonest = larger(urgency, soonest)
        index = multiply_add(one, spread(WIDTH), index)
    top = largest(soonest)
    return int(largest(where_less(soonest, spread(top), spread(0.0), which))), f32(1) / top


@fast
def billiard(
    normals: Floats,
    columns: Floats,
    gram: Floats,
    offsets: Floats,
    points: Floats,
    states: Ints,
    duration: float,
    per_flight: int,
    draws: Floats,
    hits: Ints,
) -> None:
    """Move each of `points` through normals @ x <= offsets, and fill draws[chain, step].

    A chain takes a Gaussian velocity, flies for about `duration` with `per_flight` draws at equal
    times, and starts again. `normals` has unit rows, padded with zeros to whole blocks both ways;
    `columns` is its transpose without the padded coordinates. `hits` counts the bounces on each wall.
    """
    n, walls = columns.shape
    width, steps = normals.shape[1], draws.shape[1]
    x, v = np.zeros((TOGETHER, width), f32), np.zeros((TOGETHER, width), f32)
    slack, speed = np.zeros((TOGETHER, walls), f32), np.zeros((TOGETHER, walls), f32)
    times = np.zeros((TOGETHER, 3), f32)  # to the next wall, to the next draw, between draws
    tally = np.zeros((TOGETHER, 4), np.int64)  # next wall, draws made, draws left in the flight, bounces
    for first in range(0, len(points), TOGETHER):
        slots = min(TOGETHER, len(points) - first)
        for slot in range(slots):
            tally[slot, 1] = tally[slot, 2] = 0
        flying = slots
        while flying:
            flying = 0
            for slot in range(slots):
                chain, wall, made, left = first + slot, tally[slot, 0], tally[slot, 1], tally[slot, 2]
                if made == steps:
                    continue
                flying += 1
                flight, clock = times[slot, 0], times[slot, 1]
                if tally[slot, 3] > 1000 * (n + 10):  # trapped in a corner: the flight is called off
                    flight = f32(np.inf)
                    for j in range(width):
                        x[slot, j], v[slot, j] = points[chain, j], 0
                while left and not clock > flight:
                    left = left - 1 if made + 1 < steps else 0
                    for j in range(0, width, WIDTH):
                        at = slot * width + j
                        place = multiply_add(spread(clock), load(v, at), load(x, at))
                        store(draws, (chain * steps + made) * width + j, place)
                        if not left:
                            store(points, chain * width + j, place)
                    made += 1
                    clock += times[slot, 2]
                if left:
                    kick = f32(2) * speed[slot, wall]
                    for j in range(0, width, WIDTH):
                        at = slot * width + j
                        heading = load(v, at)
                        store(x, at, multiply_add(spread(flight), heading, load(x, at)))
                        store(v, at, multiply_add(spread(-kick), load(normals, wall * width + j), heading))
                    clock -= flight
                    hits[wall] += 1
                    tally[slot, 3] += 1
                else:
                    for j in range(0, width, WIDTH):
                        store(x, slot * width + j, load(points, chain * width + j))
                    for j in range(0, n, 2):
                        a, b = normal_pair(states, chain)
                        v[slot, j], v[slot, j + 1] = a, b if j + 1 < n else 0.0
                    _launch(columns, offsets, x, v, slack, speed, slot)
                    clock = times[slot, 2] = f32(duration * (0.75 + 0.5 * uniform(states, chain)) / per_flight)
                    flight, kick, left, tally[slot, 3] = f32(0), f32(0), per_flight, 0
                tally[slot, 0], times[slot, 0] = _bounce(gram, slack, speed, slot, wall, flight, kick)
                tally[slot, 1], tally[slot, 2], times[slot, 1] = made, left, clock
