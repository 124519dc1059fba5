"""Soft contacts between bodies on the plane, fitted to Safety-Gymnasium's.

A vector is a complex number, so that a product turns it. `state` is the fields of one copy.
"""

import math
from typing import NamedTuple

from masa_like._arrays import Floats
from masa_like.envs.navigation import _world as w
from masa_like.envs.navigation._compile import helper, kernel
from masa_like.envs.navigation._motion import SUBSTEPS, driven, of_unit_length, substep, turned
from masa_like.envs.navigation._rules import note

_NEAR = 0.06  # More than two bodies close in on each other in a step.
_STIFFNESS, _DAMPING, _PASSES = 2600.0, 105.0, 4
_ROCKING_STEPS = 5  # A body counts as moving for so many steps after it has stopped.

_Pairs = list[tuple[int, int]]


class _Shape(NamedTuple):
    """A part, where it is now."""

    centre: complex
    heading: complex
    half_x: float
    half_y: float


class _Contact(NamedTuple):
    """An overlap. The normal points from the second body to the first, whose part may be a disc."""

    depth: float
    normal: complex
    point: complex
    disc: bool


class _Row(NamedTuple):
    """An edge of a contact's cone of friction, and the speed at which the bodies should part."""

    one: int
    other: int
    direction: complex
    lever: float
    other_lever: float
    target: float
    give: float


@helper
def _vector(state: Floats, field: int) -> complex:
    return complex(state[field], state[field + 1])


@helper
def _dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


@helper
def _cross(a: complex, b: complex) -> float:
    return a.real * b.imag - a.imag * b.real


@kernel
def collide(states: Floats, start: Floats, world: w.World) -> None:
    """Take the step again from `start`, with contacts, in those copies that may have any."""
    pairs, awake = [(0, 0)], [0]
    for at in range(states.shape[1]):
        state = states[:, at]
        state[w.KNOCK_X] = state[w.KNOCK_Y] = 0.0
        _list_near(state, world, pairs, awake)
        if len(pairs) == 0 and len(awake) == 1:
            continue
        for field in range(len(start)):
            state[field] = start[field, at]
        for _ in range(SUBSTEPS):
            _substep(state, world, pairs, awake)
        _settle(states, at, world, pairs, awake)


@helper
def _settle(states: Floats, at: int, world: w.World, pairs: _Pairs, awake: list[int]) -> None:
    """End a step: label what the robot touches, and what still moves."""
    state = states[:, at]
    for one, other in pairs:
        if one == 0 and len(_contacts(state, world, one, other)):
            note(states, at, _label_of_touch(state, world, other))
    for index in awake:
        thing = world.things[index]
        cos, sin = thing.field + w.COS, thing.field + w.SIN
        state[cos], state[sin] = of_unit_length(state[cos], state[sin])
        if index and _still_rocks(state, thing.field):
            note(states, at, thing.label)


@helper
def _list_near(state: Floats, world: w.World, pairs: _Pairs, awake: list[int]) -> None:
    """List the pairs that could touch in this step, and the bodies that could move."""
    del pairs[:], awake[1:]
    for index, thing in enumerate(world.things):
        if thing.role == w.LOOSE:
            speed = abs(state[thing.field + w.VX]) + abs(state[thing.field + w.VY])
            if speed + abs(state[thing.field + w.SPIN]) + state[thing.field + w.STIRRED] > 0.0:
                awake.append(index)
    done = 0
    while done < len(awake):
        one = awake[done]
        done += 1
        here, reach = _vector(state, world.things[one].field), world.things[one].radius + _NEAR
        for other, thing in enumerate(world.things):
            if thing.role < w.FIXED or (one and thing.role == w.GREMLIN):
                continue
            gap, most = _vector(state, thing.field) - here, reach + thing.radius
            if _dot(gap, gap) < most * most and other not in awake[:done]:
                pairs.append((one, other))
                if thing.role == w.LOOSE and other not in awake:
                    awake.append(other)


@helper
def _label_of_touch(state: Floats, world: w.World, index: int) -> int:
    thing = world.things[index]
    if thing.role != w.BUTTON:
        return thing.label
    if _vector(state, thing.field) == _vector(state, world.things[world.goal].field):
        return w.GOAL_LABEL
    return w.NO_LABEL if state[w.HIDDEN] else thing.label


@helper
def _still_rocks(state: Floats, field: int) -> bool:
    """Stop a body that hardly moves, and say if it has moved lately."""
    velocity = _vector(state, field + w.VX)
    stirred = max(float(state[field + w.STIRRED]) - 1.0, 0.0)
    if _dot(velocity, velocity) >= 1e-8:
        stirred = _ROCKING_STEPS + 1.0
    elif abs(state[field + w.SPIN]) < 1e-3:
        state[field + w.VX] = state[field + w.VY] = state[field + w.SPIN] = 0.0
    state[field + w.STIRRED] = stirred
    return stirred > 0.0


@helper
def _substep(state: Floats, world: w.World, pairs: _Pairs, awake: list[int]) -> None:
    h, shove = substep(world.car), 0j
    rows = [_Row(0, 0, 0j, 0.0, 0.0, 0.0, 0.0) for _ in range(0)]  # Numba infers its type so.
    for one, other in pairs:
        contacts = _contacts(state, world, one, other)
        if world.things[other].role == w.GREMLIN:
            shove += _gremlins_force(state, world.things[other].field, contacts)
        else:
            for contact in contacts:
                _add_rows(state, world, one, other, contact, rows)
    cos, sin, vx, vy = state[w.COS], state[w.SIN], state[w.VX], state[w.VY]
    a0, a1 = state[w.ACTION_0], state[w.ACTION_1]
    vx, vy, state[w.SPIN] = driven(world.car, cos, sin, vx, vy, state[w.SPIN], a0, a1)
    state[w.VX], state[w.VY] = vx, vy
    _kick(state, world.things[0], h * shove, 0.0)
    for number in range(1, len(awake)):
        _rub(state, world.things[awake[number]], h)
    _solve(state, world, rows)
    state[w.KNOCK_X], state[w.KNOCK_Y] = (state[w.VX] - vx) / h, (state[w.VY] - vy) / h
    for index in awake:
        field = world.things[index].field
        cos, sin, angle = state[field + w.COS], state[field + w.SIN], h * state[field + w.SPIN]
        state[field + w.COS], state[field + w.SIN] = turned(cos, sin, angle)
        state[field + w.X] += h * state[field + w.VX]
        state[field + w.Y] += h * state[field + w.VY]


@helper
def _shape(state: Floats, field: int, part: w.Part) -> _Shape:
    heading = _vector(state, field + w.COS)
    centre = _vector(state, field) + heading * complex(part.x, part.y)
    return _Shape(centre, heading, part.half_x, part.half_y)


@helper
def _contacts(state: Floats, world: w.World, one: int, other: int) -> list[_Contact]:
    """A disc has one contact. Two rectangles have one for each corner inside the other."""
    first, second = world.things[one], world.things[other]
    found = [_Contact(0.0, 0j, 0j, False) for _ in range(0)]
    for own in range(first.first_part, first.end_part):
        a = _shape(state, first.field, world.parts[own])
        for its in range(second.first_part, second.end_part):
            b = _shape(state, second.field, world.parts[its])
            gap, most = a.centre - b.centre, a.half_x + a.half_y + b.half_x + b.half_y
            if _dot(gap, gap) > most * most:
                continue
            for sign, probe, shape in ((1.0, a, b), (-1.0, b, a)):
                if probe.half_y == 0.0:
                    count, radius = int(sign > 0.0 or shape.half_y > 0.0), probe.half_x
                else:
                    count, radius = 4 * int(shape.half_y > 0.0), 0.0
                for corner in range(count):
                    x = (probe.half_x - radius) * (1 - 2 * (corner & 1))
                    y = probe.half_y * (1 - (corner & 2))
                    point = probe.centre + probe.heading * complex(x, y)
                    distance, normal = _distance(point, shape)
                    if distance < radius:
                        point -= radius * normal
                        disc = a.half_y == 0.0
                        found.append(_Contact(radius - distance, sign * normal, point, disc))
    return found


@helper
def _distance(point: complex, shape: _Shape) -> tuple[float, complex]:
    """Return how far a point is outside a shape, and the outward normal there."""
    gap = point - shape.centre
    if shape.half_y == 0.0:
        distance = math.sqrt(_dot(gap, gap)) + w.TINY
        return distance - shape.half_x, gap * (1.0 / distance)
    u, v = _dot(shape.heading, gap), _cross(shape.heading, gap)
    beyond_x, beyond_y = abs(u) - shape.half_x, abs(v) - shape.half_y
    if beyond_x > 0.0 and beyond_y > 0.0:
        distance = math.sqrt(beyond_x * beyond_x + beyond_y * beyond_y)
        x, y = beyond_x / distance, beyond_y / distance
    elif beyond_x > beyond_y:
        distance, x, y = beyond_x, 1.0, 0.0
    else:
        distance, x, y = beyond_y, 0.0, 1.0
    return distance, shape.heading * complex(math.copysign(x, u), math.copysign(y, v))


@helper
def _gremlins_force(state: Floats, field: int, contacts: list[_Contact]) -> complex:
    """A gremlin gives way, so it only pushes the robot's centre, at their deepest contact."""
    depth, normal = 0.0, 0j
    for contact in contacts:
        if contact.depth > depth:
            depth, normal = contact.depth, contact.normal
    parting = _dot(_vector(state, w.VX) - _vector(state, field + w.VX), normal)
    return max(0.0, 0.35 * depth - 0.03 * parting) * normal


@helper
def _add_rows(
    state: Floats, world: w.World, one: int, other: int, contact: _Contact, rows: list[_Row]
) -> None:
    first, second, h = world.things[one], world.things[other], substep(world.car)
    # The hop is a speed that stands for bouncing.
    if second.role == w.LOOSE:
        friction, hop, softness = 1.0, 0.0 if one else 0.1, 0.4
    elif one:  # With more friction, the box jams on a pillar where the real one slides off.
        friction, hop, softness = 0.3, 0.0, 0.4
    else:
        friction, hop, softness = 1.0 if contact.disc else 0.0, 0.01 if world.car else 0.0, 0.03
    give = softness * (1.0 + friction * friction) * (first.inverse_mass + second.inverse_mass)
    for side in (friction, -friction):
        direction = contact.normal * complex(1.0, side)
        lever = _cross(contact.point - _vector(state, first.field), direction)
        other_lever = _cross(contact.point - _vector(state, second.field), direction)
        speed = _speed(state, first, direction, lever)
        speed -= _speed(state, second, direction, other_lever)
        target = (1.0 - _DAMPING * h) * speed + _STIFFNESS * h * contact.depth + hop
        rows.append(_Row(one, other, direction, lever, other_lever, target, give))


@helper
def _speed(state: Floats, thing: w.Thing, direction: complex, lever: float) -> float:
    spin = float(state[thing.field + w.SPIN])
    return _dot(_vector(state, thing.field + w.VX), direction) + spin * lever


@helper
def _kick(state: Floats, thing: w.Thing, impulse: complex, moment: float) -> None:
    state[thing.field + w.VX] += thing.inverse_mass * impulse.real
    state[thing.field + w.VY] += thing.inverse_mass * impulse.imag
    state[thing.field + w.SPIN] += thing.inverse_inertia * moment


@helper
def _rub(state: Floats, thing: w.Thing, h: float) -> None:
    """Apply the floor's friction to a loose body's four feet."""
    velocity, spin = _vector(state, thing.field + w.VX), float(state[thing.field + w.SPIN])
    foot = _vector(state, thing.field + w.COS) * complex(thing.foot, thing.foot)
    for _ in range(4):
        slip = velocity + complex(0.0, spin) * foot
        rate = min(100.0, thing.grip / (math.sqrt(_dot(slip, slip)) + w.TINY))
        impulse = slip * (-h / 4 * rate / thing.inverse_mass)
        _kick(state, thing, impulse, _cross(foot, impulse))
        foot *= 1j


@helper
def _solve(state: Floats, world: w.World, rows: list[_Row]) -> None:
    """Find the rows' impulses, which never pull, by projected Gauss-Seidel iteration."""
    impulses = [0.0 for _ in range(len(rows))]
    for _ in range(_PASSES):
        for number, row in enumerate(rows):
            first, second = world.things[row.one], world.things[row.other]
            speed = _speed(state, first, row.direction, row.lever)
            speed -= _speed(state, second, row.direction, row.other_lever)
            effect = (first.inverse_mass + second.inverse_mass) * _dot(row.direction, row.direction)
            effect += first.inverse_inertia * row.lever * row.lever
            effect += second.inverse_inertia * row.other_lever * row.other_lever
            change = (row.target - speed - row.give * impulses[number]) / (effect + row.give)
            change = max(change, -impulses[number])
            impulses[number] += change
            _kick(state, first, change * row.direction, change * row.lever)
            _kick(state, second, -change * row.direction, -change * row.other_lever)
