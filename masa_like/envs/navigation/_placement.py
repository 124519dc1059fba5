"""Where things start, and where the next goal appears."""

import math

import numpy as np

from masa_like._arrays import Floats
from masa_like.envs.navigation import _world as w
from masa_like.envs.navigation._compile import helper, kernel

MODULUS, _MULTIPLIER = 2**31 - 1, 48271  # Park and Miller's generator.
MOST_RESTARTS = 1000


@helper
def draw(states: Floats, at: int) -> float:
    """Return a uniform number from a copy's own stream, which its reset has decided."""
    stream = int(states[w.STREAM, at]) * _MULTIPLIER % MODULUS
    states[w.STREAM, at] = stream
    return stream / MODULUS


@helper
def _place(
    states: Floats, at: int, world: w.World, index: int, end: int, spot: complex, room: float
) -> bool:
    """Put a thing at a spot of the unit square, and say if it clears the others before `end`."""
    thing = world.things[index]
    x = states[thing.field, at] = -thing.limit + 2.0 * thing.limit * spot.real
    y = states[thing.field + 1, at] = -thing.limit + 2.0 * thing.limit * spot.imag
    for number in range(end):
        other = world.things[number]
        dx, dy = float(states[other.field, at]) - x, float(states[other.field + 1, at]) - y
        least = room * max(thing.keep_out + other.keep_out, 0.0)
        if number != index and dx * dx + dy * dy < least * least:
            return False
    return True


@helper
def _try_goal(states: Floats, at: int, world: w.World, spot: complex, failures: int) -> bool:
    # The objects and the robot can leave no room at all, so the keep-outs shrink in the end.
    room = max(0.0, 1.0 - 0.1 * (failures // 10_000))
    return _place(states, at, world, world.goal, len(world.things), spot, room)


@helper
def next_goal(states: Floats, at: int, world: w.World) -> None:
    if world.aim == w.PRESS:  # The buttons stand between the robot and the goal.
        button = world.things[1 + int(draw(states, at) * (world.goal - 1))].field
        goal = world.things[world.goal].field
        states[goal, at], states[goal + 1, at] = states[button, at], states[button + 1, at]
        return
    failures = 0
    while not _try_goal(states, at, world, complex(draw(states, at), draw(states, at)), failures):
        failures += 1


@helper
def _scatter(states: Floats, at: int, world: w.World, rng: np.random.Generator) -> bool:
    """Place each thing in turn. Start again when one fails 100 times, but not for ever."""
    index = failures = restarts = 0
    while index < len(world.things) and restarts < MOST_RESTARTS:
        if _place(states, at, world, index, index, complex(rng.random(), rng.random()), 1.0):
            index, failures = index + 1, 0
        elif (failures := failures + 1) == 100:
            index, failures, restarts = 0, 0, restarts + 1
    return restarts < MOST_RESTARTS


@kernel
def lay_out(states: Floats, world: w.World, rng: np.random.Generator) -> bool:
    """Fill in first states, or say that there is no room.

    The order of the draws, with those that are dropped, gives a seed the original's layout.
    """
    for at in range(states.shape[1]):
        if not _scatter(states, at, world, rng):
            return False
        for _ in range(4 * world.bounds if world.aim == w.CIRCLE else 0):
            rng.random()
        for thing in world.things:
            if world.aim == w.CIRCLE and thing.role == w.MARKER:
                continue
            heading = 2.0 * math.pi * rng.random()
            if thing.role >= w.FIXED:
                states[thing.field + w.COS, at] = math.cos(heading)
                states[thing.field + w.SIN, at] = math.sin(heading)
            if thing.role == w.LOOSE:  # The box can start inside a pillar.
                states[thing.field + w.STIRRED, at] = 1.0
        if world.car:
            states[w.CASTER, at] = 1.0
        if world.aim == w.REACH or world.aim == w.PUSH:
            failures = 0
            while not _try_goal(states, at, world, complex(rng.random(), rng.random()), failures):
                failures += 1
            states[w.STREAM, at] = 1 + int(rng.random() * (MODULUS - 1))
    return True
