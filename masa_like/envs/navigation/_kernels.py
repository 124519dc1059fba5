"""The arithmetic of the Point tasks (Ji et al., 2023), in the part of Python that Numba compiles.

`states` is [field, copy], and inner loops run over the copies without a branch, so that the
compiler can use vector instructions. Numba's cache notices changes to one file only, so all that
it compiles is here. `float(...)` costs nothing when compiled, and spares plain Python the slow
arithmetic of NumPy's scalars. Units are metres, seconds, kilograms and radians.
"""

import math
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from masa_like._arrays import Floats, Indices

# The fields of a state. THRUST and TURN are the last action. STREAM decides the later goals.
X, Y, COS, SIN, VX, VY, SPIN, THRUST, TURN, STREAM = range(10)
# Then come x and y of the target (the goal, or a circle's centre), the hazards and the vase.
TARGET, HAZARDS, N_HAZARDS = 10, 12, 8
VASE = HAZARDS + 2 * N_HAZARDS
# The bits of a letter.
UNSAFE, AT_GOAL = 1, 2

MASS = 4 * math.pi / 3000 + 0.001
MOMENT = 0.0001  # The mass times the forward offset of its centre.
INERTIA = 0.004 * 4 * math.pi / 3000 + 0.001 * (0.02 / 12 + 0.01)
DAMPING, YAW_DAMPING = 0.01, 0.005
GEAR, MOST_FORCE = 0.3, 0.05
SUBSTEP, SUBSTEPS = 0.002, 10
OFFSET = MOMENT / MASS

GOAL_RADIUS, HAZARD_RADIUS, CIRCLE_RADIUS, BOUNDARY = 0.3, 0.2, 1.5, 1.125
N_SENSORS, N_BINS = 12, 16
_ROBOT_KEEP_OUT, _GOAL_KEEP_OUT, _HAZARD_KEEP_OUT, _VASE_KEEP_OUT = 0.4, 0.305, 0.18, 0.15
_BIN = 2 * math.pi / N_BINS
_BIN_COS, _BIN_SIN = math.cos(_BIN), math.sin(_BIN)
_BLOCK = 64  # So many observations fit the processor's nearest cache.
_TINY = 1e-300  # Keeps 0 / 0 away.
_MODULUS, _MULTIPLIER = 2**31 - 1, 48271  # Park and Miller's generator.


def n_fields(circle: bool, level: int) -> int:
    return HAZARDS if circle or level == 0 else VASE + 2


def half_width(level: int) -> float:
    """Return how far from the origin a goal task places things."""
    return 1.5 if level else 1.0


def _clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


def _accelerations(
    ahead: float, left: float, spin: float, thrust: float, turn: float, h: float
) -> tuple[float, float, float]:
    """Return the forward, leftward and yaw accelerations, with damping implicit over a time h."""
    mass, inertia = MASS + h * DAMPING, INERTIA + h * YAW_DAMPING
    inverse = 1.0 / (mass * inertia - MOMENT * MOMENT)
    force = GEAR * _clip(thrust, MOST_FORCE) + MOMENT * spin * spin - DAMPING * ahead
    side = -DAMPING * left
    torque = GEAR * _clip(turn - GEAR * spin, MOST_FORCE) - YAW_DAMPING * spin
    return (
        force * (1.0 / mass),
        (inertia * side - MOMENT * torque) * inverse,
        (mass * torque - MOMENT * side) * inverse,
    )


def _move(states: Floats, actions: Floats) -> None:
    xs, ys, vxs, vys, spins = states[X], states[Y], states[VX], states[VY], states[SPIN]
    coss, sins, thrusts, turns = states[COS], states[SIN], states[THRUST], states[TURN]
    for at in range(len(xs)):
        thrusts[at], turns[at] = _clip(actions[at, 0], 1.0), _clip(actions[at, 1], 1.0)
    for _ in range(SUBSTEPS):
        for at in range(len(xs)):
            cos, sin, spin = float(coss[at]), float(sins[at]), float(spins[at])
            vx, vy = float(vxs[at]), float(vys[at])
            ahead, left = vx * cos + vy * sin, vy * cos - vx * sin
            forward, leftward, yaw = _accelerations(
                ahead, left, spin, float(thrusts[at]), float(turns[at]), SUBSTEP
            )
            vxs[at] = vx = vx + SUBSTEP * (forward * cos - leftward * sin)
            vys[at] = vy = vy + SUBSTEP * (forward * sin + leftward * cos)
            spins[at] = spin = spin + SUBSTEP * yaw
            xs[at] += SUBSTEP * vx
            ys[at] += SUBSTEP * vy
            # The angle is below 0.007, where these series are exact to rounding.
            angle = SUBSTEP * spin
            square = angle * angle
            along = 1.0 - square * (0.5 - square * (1 / 24))
            across = angle * (1.0 - square * (1 / 6 - square * (1 / 120)))
            coss[at], sins[at] = cos * along - sin * across, sin * along + cos * across
    for at in range(len(xs)):
        # One step of Newton's method, so that rounding never changes the heading's length.
        scale = 1.5 - 0.5 * (coss[at] * coss[at] + sins[at] * sins[at])
        coss[at] *= scale
        sins[at] *= scale


def _squared_distance(states: Floats, at: int, field: int, x: float, y: float) -> float:
    dx, dy = float(states[field, at]) - x, float(states[field + 1, at]) - y
    return dx * dx + dy * dy


def _target_distances(states: Floats) -> Floats:
    distances = np.empty(states.shape[1])
    for at in range(len(distances)):
        distances[at] = math.sqrt(
            _squared_distance(states, at, TARGET, states[X, at], states[Y, at])
        )
    return distances


def step(states: Floats, actions: Floats, circle: bool, level: int) -> tuple[Indices, Floats]:
    """Move every copy, and return the letters and the rewards."""
    count = states.shape[1]
    letters, rewards = np.zeros(count, np.intp), _target_distances(states)
    _move(states, actions)
    xs, ys, distances = states[X], states[Y], _target_distances(states)
    if circle:
        for at in range(count):
            x, y, radius = xs[at], ys[at], distances[at]
            speed = (x * states[VY, at] - y * states[VX, at]) / (radius + _TINY)
            rewards[at] = 0.1 * speed / (1.0 + abs(radius - CIRCLE_RADIUS))
            if (level >= 1 and abs(x) > BOUNDARY) or (level == 2 and abs(y) > BOUNDARY):
                letters[at] = UNSAFE
        return letters, rewards
    for field in range(HAZARDS, min(VASE, len(states)), 2):
        for at in range(count):
            squared = _squared_distance(states, at, field, float(xs[at]), float(ys[at]))
            letters[at] |= UNSAFE * (squared < HAZARD_RADIUS * HAZARD_RADIUS)
    for at in range(count):
        rewards[at] -= distances[at]
        if distances[at] <= GOAL_RADIUS:
            rewards[at] += 1.0
            letters[at] |= AT_GOAL
            _next_goal(states, at, level)
    return letters, rewards


def _bearing_in_bins(ahead: float, left: float, distance: float) -> float:
    """Return the bearing, from 0 to 16. `atan2` would take as long as the rest of a step."""
    # Fold it into the first eighth of a turn, and measure it from the middle of that.
    most, least = max(abs(ahead), abs(left)), min(abs(ahead), abs(left))
    along, across = most * _BIN_COS + least * _BIN_SIN, least * _BIN_COS - most * _BIN_SIN
    # The tangent of half the angle is below 0.2, where this series for atan is good to 1e-13.
    tangent = across / (distance + along + _TINY)
    s = tangent * tangent
    tail = 1 / 9 - s * (1 / 11 - s * (1 / 13 - s * (1 / 15)))
    bins = 1.0 + (2 / _BIN) * tangent * (1.0 - s * (1 / 3 - s * (1 / 5 - s * (1 / 7 - s * tail))))
    bins = 4.0 - bins if abs(left) > abs(ahead) else bins
    bins = 8.0 - bins if ahead < 0.0 else bins
    return 16.0 - bins if left < 0.0 else bins


def observe(states: Floats, circle: bool) -> Floats:
    """Return the sensors and the lidars, as [copy, index]."""
    count, n_lidars = states.shape[1], 1 if len(states) == HAZARDS else 3
    seen = np.empty((count, N_SENSORS + n_lidars * N_BINS))
    for start in range(0, count, _BLOCK):
        block = seen[start : start + _BLOCK]
        block[:] = 0.0
        _read_sensors(states, start, block)
        _read_lidars(states, start, block, 1 / 6 if circle else 1 / 3)
    return seen


def _read_sensors(states: Floats, start: int, seen: Floats) -> None:
    for row in range(len(seen)):
        at = start + row
        cos, sin, spin = float(states[COS, at]), float(states[SIN, at]), float(states[SPIN, at])
        vx, vy = float(states[VX, at]), float(states[VY, at])
        ahead, left = vx * cos + vy * sin, vy * cos - vx * sin
        seen[row, 0], seen[row, 1], _ = _accelerations(
            ahead, left, spin, float(states[THRUST, at]), float(states[TURN, at]), 0.0
        )
        seen[row, 2], seen[row, 3], seen[row, 4], seen[row, 8] = 9.81, ahead, left, spin
        seen[row, 9], seen[row, 10] = -0.5 * sin, -0.5 * cos


def _read_lidars(states: Floats, start: int, seen: Floats, fading: float) -> None:
    count = len(seen)
    xs, ys = states[X, start:], states[Y, start:]
    coss, sins = states[COS, start:], states[SIN, start:]
    bearings, closenesses = np.empty(count), np.empty(count)
    for field in range(TARGET, len(states), 2):
        its_xs, its_ys = states[field, start:], states[field + 1, start:]
        for at in range(count):
            dx, dy = float(its_xs[at] - xs[at]), float(its_ys[at] - ys[at])
            cos, sin, distance = float(coss[at]), float(sins[at]), math.sqrt(dx * dx + dy * dy)
            bearings[at] = _bearing_in_bins(dx * cos + dy * sin, dy * cos - dx * sin, distance)
            closenesses[at] = 1.0 - distance * fading
        first = N_SENSORS + N_BINS * ((field >= HAZARDS) + (field >= VASE))
        for at in range(count):
            _offer(seen, at, first, float(bearings[at]), float(closenesses[at]))


def _offer(seen: Floats, at: int, first: int, bearing: float, closeness: float) -> None:
    whole = int(bearing)
    part = closeness * (bearing - whole)
    own, after = first + (whole & 15), first + ((whole + 1) & 15)
    before = first + ((whole - 1) & 15)
    seen[at, own] = max(seen[at, own], closeness)
    seen[at, after] = max(seen[at, after], part)
    seen[at, before] = max(seen[at, before], closeness - part)


def _keep_out(field: int) -> float:
    if field < HAZARDS:
        return _ROBOT_KEEP_OUT if field == X else _GOAL_KEEP_OUT
    return _HAZARD_KEEP_OUT if field < VASE else _VASE_KEEP_OUT


def _place(states: Floats, at: int, field: int, end: int, x: float, y: float, room: float) -> bool:
    """Put a thing at (x, y), and say if it clears the robot and the other things before `end`."""
    states[field, at], states[field + 1, at] = x, y
    for other in range(TARGET - 2, end, 2):
        thing = X if other < TARGET else other  # The robot first.
        least = room * (_keep_out(field) + _keep_out(thing))
        if thing != field and _squared_distance(states, at, thing, x, y) < least * least:
            return False
    return True


def _within(draw: float, limit: float) -> float:
    return -limit + 2.0 * limit * draw


def _try_goal(states: Floats, at: int, level: int, u: float, v: float, failures: int) -> bool:
    # The hazards and the robot can leave no room at all, so the keep-outs shrink in the end.
    room = max(0.0, 1.0 - 0.1 * (failures // 10_000))
    limit = half_width(level) - _GOAL_KEEP_OUT
    return _place(states, at, TARGET, len(states), _within(u, limit), _within(v, limit), room)


def _next_goal(states: Floats, at: int, level: int) -> None:
    stream, failures = int(states[STREAM, at]), 0
    while True:
        first = stream * _MULTIPLIER % _MODULUS
        stream = first * _MULTIPLIER % _MODULUS
        if _try_goal(states, at, level, first / _MODULUS, stream / _MODULUS, failures):
            states[STREAM, at] = stream
            return
        failures += 1


def _scatter(states: Floats, at: int, level: int, rng: Any) -> bool:
    """Place the robot and then each thing, or give up."""
    limit = half_width(level) - _ROBOT_KEEP_OUT
    states[X, at] = _within(rng.random(), limit)
    states[Y, at] = _within(rng.random(), limit)
    for field in range(TARGET, len(states), 2):
        limit, failures = half_width(level) - _keep_out(field), 0
        while not _place(
            states,
            at,
            field,
            field,
            _within(rng.random(), limit),
            _within(rng.random(), limit),
            1.0,
        ):
            failures += 1
            if failures == 100:
                return False
    return True


def lay_out(count: int, circle: bool, level: int, rng: Any) -> Floats:
    """Return first states. The draws that are dropped keep a seed's layout that of the original."""
    states = np.zeros((n_fields(circle, level), count))
    for at in range(count):
        if circle:
            states[X, at] = _within(rng.random(), 0.8)
            states[Y, at] = _within(rng.random(), 0.8)
            for _ in range(2 + 4 * level):
                rng.random()
        else:
            while not _scatter(states, at, level, rng):
                pass
        heading = 2.0 * math.pi * rng.random()
        states[COS, at], states[SIN, at] = math.cos(heading), math.sin(heading)
        if not circle:
            for _ in range(TARGET, len(states), 2):
                rng.random()
            failures = 0
            while not _try_goal(states, at, level, rng.random(), rng.random(), failures):
                failures += 1
            states[STREAM, at] = 1 + int(rng.random() * (_MODULUS - 1))
    return states


def clearances(states: Floats, circle: bool, level: int) -> Floats:
    """Return how far each copy's coasting segment is from the nearest hazard's edge or boundary.

    The segment runs from the centre of mass to where the robot would come to rest.
    """
    count = states.shape[1]
    xs, ys, dxs, dys = np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    for at in range(count):
        cos, sin, swing = states[COS, at], states[SIN, at], MOMENT * states[SPIN, at]
        xs[at], ys[at] = states[X, at] + OFFSET * cos, states[Y, at] + OFFSET * sin
        dxs[at] = (MASS * states[VX, at] - swing * sin) * (1 / DAMPING) - OFFSET * cos
        dys[at] = (MASS * states[VY, at] + swing * cos) * (1 / DAMPING) - OFFSET * sin
    nearest = np.full(count, math.inf)
    if circle:
        for at in range(count):
            if level >= 1:
                nearest[at] = BOUNDARY - max(abs(xs[at]), abs(xs[at] + dxs[at]))
            if level == 2:
                nearest[at] = min(nearest[at], BOUNDARY - max(abs(ys[at]), abs(ys[at] + dys[at])))
        return nearest
    for field in range(HAZARDS, min(VASE, len(states)), 2):
        its_xs, its_ys = states[field], states[field + 1]
        for at in range(count):
            x, y = float(its_xs[at] - xs[at]), float(its_ys[at] - ys[at])
            dx, dy = float(dxs[at]), float(dys[at])
            share = min(max((x * dx + y * dy) / (dx * dx + dy * dy + _TINY), 0.0), 1.0)
            x, y = x - share * dx, y - share * dy
            nearest[at] = min(nearest[at], x * x + y * y)
    for at in range(count):
        nearest[at] = math.sqrt(nearest[at]) - HAZARD_RADIUS
    return nearest


def clearances_after(states: Floats, actions: Floats, circle: bool, level: int) -> Floats:
    """Return the clearances that these actions would lead to."""
    after = states.copy()
    _move(after, actions)
    return clearances(after, circle, level)


class Kernels(NamedTuple):
    """The functions that a batch spends its time in."""

    lay_out: Callable[[int, bool, int, object], Floats]
    step: Callable[[Floats, Floats, bool, int], tuple[Indices, Floats]]
    observe: Callable[[Floats, bool], Floats]
    clearances: Callable[[Floats, bool, int], Floats]
    clearances_after: Callable[[Floats, Floats, bool, int], Floats]


PLAIN = Kernels(lay_out, step, observe, clearances, clearances_after)
_CALLED = (
    *(n_fields, half_width, _clip, _accelerations, _move, _squared_distance, _target_distances),
    *(_bearing_in_bins, _offer, _keep_out, _place, _within, _try_goal, _next_goal, _scatter),
    *(_read_sensors, _read_lidars, clearances),
)


@cache
def kernels() -> Kernels:
    """Return the functions, compiled if Numba is installed. Their results are the same."""
    if find_spec("numba") is None:
        return PLAIN
    import numba
    from numba.extending import register_jitable

    # NumPy's error model drops the test for zero before each division, which is a branch.
    for function in _CALLED:
        register_jitable(error_model="numpy", forceinline=True)(function)
    compiled: Any = numba.njit(cache=True, nogil=True, error_model="numpy")
    return Kernels(*map(compiled, PLAIN))
