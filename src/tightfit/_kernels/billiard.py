"""The billiard walk (Gryazina and Polyak, 2014), in single precision, on a body that has been made round.

A chain takes a Gaussian velocity, flies for a while with draws at equal times, and starts again. Each facet's slack
and closing speed are kept up to date from one row of the Gram matrix, so a bounce costs O(facets) and not
O(facets × n) (Chalkis, Fisikopoulos, Tsigaridas and Zafeiropoulos, 2021).

The loops are written in `lanes`, since the compiler does not vectorise the search for the next facet. With that
search as a plain loop, the walk took 1.3, 2.4 and 4.1 times as long at 6, 20 and 50 dimensions (AVX-512).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tightfit._kernels.dense import dot
from tightfit._kernels.jit import in_place, in_place_helper
from tightfit._kernels.lanes import (
    WIDTH,
    aligned_zeros,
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

#: Chains that take turns, so that one computes while another waits for a division.
TOGETHER = 4

_LEAST_SLACK = 1e-9  # stands in for that of a facet which rounding has put behind the chain
_LEAST_URGENCY = 1e-30  # gives a finite time to a flight that meets no facet
_DURATION_SPREAD = 0.5  # flights differ in length, so that none falls in step with the body
# A flight bounces a few times for each dimension. One that takes a thousand for each is caught in a corner.
_MOST_BOUNCES_PER_DIMENSION = 1000
_SPARE_DIMENSIONS = 10

_CLOCK = np.dtype(
    [
        ("facet", np.int64),  # the next to be hit
        ("made", np.int64),  # draws so far
        ("left", np.int64),  # draws still to come in this flight
        ("bounces", np.int64),  # in this flight
        ("to_facet", f32),
        ("to_draw", f32),
        ("between_draws", f32),
    ],
    align=True,
)


class BilliardArrays(NamedTuple):
    """normals @ x <= offsets, with unit normals, padded with zeros to whole vectors both ways.

    `columns` is normals.T without the padded coordinates, and `gram` is normals @ normals.T.
    """

    normals: Floats
    columns: Floats
    gram: Floats
    offsets: Floats


class Balls(NamedTuple):
    """The chains that are in flight, one in each row."""

    position: Floats
    velocity: Floats
    slack: Floats
    speed: Floats
    clocks: Any


def balls_for(table: BilliardArrays) -> Balls:
    """Room for the kernel to work in."""
    facets, width = table.normals.shape
    position, velocity = aligned_zeros(2, TOGETHER, width)
    slack, speed = aligned_zeros(2, TOGETHER, facets)
    return Balls(position, velocity, slack, speed, np.zeros(TOGETHER, _CLOCK))


@in_place_helper
def _launch(table: BilliardArrays, balls: Balls, slot: int, points: Floats, states: Ints, chain: int) -> None:
    """Start from the chain's point in a new direction, and find each facet's slack and closing speed."""
    size, facets = table.columns.shape
    width = points.shape[1]
    for j in range(0, width, WIDTH):
        store(balls.position, slot * width + j, load(points, chain * width + j))
    for j in range(0, size, 2):
        first, second = normal_pair(states, chain)
        balls.velocity[slot, j] = first
        balls.velocity[slot, j + 1] = second if j + 1 < size else 0.0

    for facet in range(0, facets, WIDTH):
        slack = load(table.offsets, facet)
        speed = spread(0.0)
        for j in range(size):
            column = load(table.columns, j * facets + facet)
            slack = multiply_add(column, spread(-balls.position[slot, j]), slack)
            speed = multiply_add(column, spread(balls.velocity[slot, j]), speed)
        store(balls.slack, slot * facets + facet, slack)
        store(balls.speed, slot * facets + facet, speed)


@in_place_helper
def _pace(balls: Balls, slot: int, size: int) -> float:
    """The time that a ball takes to go as far as one of typical speed does in a unit."""
    return math.sqrt(size / dot(balls.velocity[slot], balls.velocity[slot]))


@in_place_helper
def _reflect(table: BilliardArrays, balls: Balls, slot: int, facet: int, time: float, kick: float) -> None:
    """Fly for this time, and take `kick` times the facet's normal off the velocity."""
    width = balls.position.shape[1]
    for j in range(0, width, WIDTH):
        at = slot * width + j
        velocity = load(balls.velocity, at)
        store(balls.position, at, multiply_add(spread(time), velocity, load(balls.position, at)))
        store(balls.velocity, at, multiply_add(spread(-kick), load(table.normals, facet * width + j), velocity))


@in_place_helper
def _next_facet(
    table: BilliardArrays, balls: Balls, slot: int, facet: int, time: float, kick: float
) -> tuple[int, float]:
    """Bring the slacks and speeds up to date with `_reflect`. Returns the next facet, and the time to it."""
    facets = len(table.offsets)
    numbers = counting()
    most_urgent = spread(0.0)
    most_urgency = spread(_LEAST_URGENCY)
    for block in range(facets // WIDTH):
        at = slot * facets + block * WIDTH
        speed = load(balls.speed, at)
        slack = multiply_add(spread(-time), speed, load(balls.slack, at))
        speed = multiply_add(spread(-kick), load(table.gram, facet * facets + block * WIDTH), speed)
        store(balls.slack, at, slack)
        store(balls.speed, at, speed)
        urgency = divide(speed, larger(slack, spread(_LEAST_SLACK)))  # the reciprocal of the time to the facet
        most_urgent = where_less(most_urgency, urgency, numbers, most_urgent)
        most_urgency = larger(urgency, most_urgency)
        numbers = multiply_add(spread(1.0), spread(WIDTH), numbers)
    top = largest(most_urgency)
    return int(largest(where_less(most_urgency, spread(top), spread(0.0), most_urgent))), f32(1) / top


@in_place_helper
def _draw_until_bounce(balls: Balls, slot: int, points: Floats, draws: Floats, chain: int) -> None:
    """Make the draws that come before the next bounce. The last of a flight becomes the chain's point."""
    clock = balls.clocks[slot]
    _, steps, size = draws.shape
    while clock.left and not clock.to_draw > clock.to_facet:
        made = clock.made
        time = clock.to_draw
        for j in range(size):
            draws[chain, made, j] = balls.position[slot, j] + time * balls.velocity[slot, j]
        clock.made = made + 1
        clock.left = clock.left - 1 if clock.made < steps else 0
        if not clock.left:
            for j in range(size):
                points[chain, j] = draws[chain, made, j]
        clock.to_draw += clock.between_draws


@in_place_helper
def _call_off(balls: Balls, slot: int, points: Floats, chain: int) -> None:
    """Hold the ball at the start of its flight, for the draws that are left."""
    balls.clocks[slot].to_facet = np.inf
    for j in range(points.shape[1]):
        balls.position[slot, j] = points[chain, j]
        balls.velocity[slot, j] = 0


@in_place
def billiard(
    table: BilliardArrays,
    points: Floats,
    states: Ints,
    duration: float,
    per_flight: int,
    is_paced: bool,
    draws: Floats,
    hits: Ints,
    balls: Balls,
) -> None:
    """Move the chains, and fill draws[chain, step].

    Args:
        table: the body.
        points: where each chain is, before and after. They are padded as the normals are.
        states: each chain's random state.
        duration: of a flight, on average.
        per_flight: the draws in a flight.
        is_paced: whether a slow ball flies for longer, so that flights are alike in length and not in time.
        draws: the result.
        hits: counts the bounces on each facet.
        balls: room to work in.
    """
    most_bounces = _MOST_BOUNCES_PER_DIMENSION * (len(table.columns) + _SPARE_DIMENSIONS)
    for first in range(0, len(points), TOGETHER):
        slots = min(TOGETHER, len(points) - first)
        for slot in range(slots):
            balls.clocks[slot].made = 0
            balls.clocks[slot].left = 0
        flying = True
        while flying:
            flying = False
            for slot in range(slots):
                chain = first + slot
                clock = balls.clocks[slot]
                if clock.made == draws.shape[1]:
                    continue
                flying = True
                if clock.bounces > most_bounces:
                    _call_off(balls, slot, points, chain)
                _draw_until_bounce(balls, slot, points, draws, chain)

                if clock.left:
                    time = clock.to_facet
                    kick = f32(2) * balls.speed[slot, clock.facet]
                    _reflect(table, balls, slot, clock.facet, time, kick)
                    clock.to_draw -= time
                    clock.bounces += 1
                    hits[clock.facet] += 1
                else:
                    time = kick = f32(0)
                    _launch(table, balls, slot, points, states, chain)
                    share = 1 - _DURATION_SPREAD / 2 + _DURATION_SPREAD * uniform(states, chain)
                    if is_paced:
                        share *= _pace(balls, slot, len(table.columns))
                    clock.to_draw = clock.between_draws = f32(duration * share / per_flight)
                    clock.left = per_flight
                    clock.bounces = 0
                clock.facet, clock.to_facet = _next_facet(table, balls, slot, clock.facet, time, kick)
