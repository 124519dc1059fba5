"""Rewards and labels."""

import math

from masa_like._arrays import Flags, Floats
from masa_like.envs.navigation import _world as w
from masa_like.envs.navigation._compile import helper, kernel
from masa_like.envs.navigation._motion import roll_caster
from masa_like.envs.navigation._placement import next_goal

_HIDDEN_STEPS = 10


@helper
def note(states: Floats, at: int, label: int) -> None:
    """Give this step a label."""
    if label != w.NO_LABEL:
        states[w.EVENTS, at] = int(states[w.EVENTS, at]) | 1 << label


@helper
def _distance(states: Floats, at: int, one: int, other: int, rise: float) -> float:
    dx, dy = states[one, at] - states[other, at], states[one + 1, at] - states[other + 1, at]
    return math.sqrt(dx * dx + dy * dy + rise * rise)


@kernel
def score(before: Floats, states: Floats, rewards: Floats, ends: Flags, world: w.World) -> None:
    """Finish a step: replace the goals that it reached, and set the rewards and what terminates."""
    goal = world.things[world.goal]
    mover = world.things[-1].field if world.aim == w.PUSH else w.X
    for at in range(len(rewards)):
        if world.car:
            roll_caster(states, at)
        states[w.HIDDEN, at] = max(states[w.HIDDEN, at] - 1.0, 0.0)
        distance = _distance(states, at, goal.field, mover, world.goal_rise)
        if world.aim == w.CIRCLE:
            swept = states[w.X, at] * states[w.VY, at] - states[w.Y, at] * states[w.VX, at]
            rewards[at] = 0.1 * (swept / (distance + w.TINY)) / (1.0 + abs(distance - goal.radius))
        elif world.aim == w.NOTHING:
            ends[at] = max(abs(states[w.X, at]), abs(states[w.Y, at])) > world.bound
        else:
            rewards[at] = _distance(before, at, goal.field, mover, world.goal_rise) - distance
            if world.aim == w.PUSH:
                rewards[at] += _distance(before, at, mover, w.X, world.box_rise)
                rewards[at] -= _distance(states, at, mover, w.X, world.box_rise)
            if world.aim != w.PRESS and distance <= goal.radius:
                note(states, at, w.GOAL_LABEL)
            if int(states[w.EVENTS, at]) & 1 << w.GOAL_LABEL:
                rewards[at] += 1.0
                states[w.HIDDEN, at] = _HIDDEN_STEPS
                next_goal(states, at, world)


@kernel
def label(states: Floats, flags: Flags, world: w.World) -> None:
    """Fill in [label, copy]. Places are read from the position, which a subclass may have moved."""
    xs, ys, events = states[w.X], states[w.Y], states[w.EVENTS]
    for number in range(len(flags)):
        for at in range(len(xs)):
            flags[number, at] = int(events[at]) >> number & 1
    for thing in world.things:
        if thing.role == w.AREA:
            its_xs, its_ys = states[thing.field], states[thing.field + 1]
            inside, most = flags[thing.label], thing.radius * thing.radius
            for at in range(len(xs)):
                dx, dy = float(its_xs[at] - xs[at]), float(its_ys[at] - ys[at])
                inside[at] |= dx * dx + dy * dy < most
    for axis in range(world.bounds):
        for at in range(len(xs)):
            flags[world.bound_label, at] |= abs(states[axis, at]) > world.bound
