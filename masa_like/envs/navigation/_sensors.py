"""The observation: the robot's sensors, then a lidar for each kind of object."""

import math

import numpy as np

from masa_like._arrays import Floats
from masa_like.envs.navigation import _world as w
from masa_like.envs.navigation._compile import helper, kernel
from masa_like.envs.navigation._motion import accelerations, caster_spin, caster_turn

_BIN = 2 * math.pi / w.N_BINS
_BIN_COS, _BIN_SIN = math.cos(_BIN), math.sin(_BIN)
_BLOCK = 64  # So many observations fit the processor's nearest cache.


@kernel
def observe(states: Floats, seen: Floats, world: w.World) -> None:
    """Fill in `seen`, which is [copy, index]."""
    for start in range(0, len(seen), _BLOCK):
        block = seen[start : start + _BLOCK]
        block.fill(0.0)
        for row in range(len(block)):
            _read_sensors(states, start + row, seen, world.car)
        for row in range(len(block) if world.car else 0):
            _read_caster(states, start + row, seen)
        _read_lidars(states, start, block, world)


@helper
def _read_sensors(states: Floats, at: int, seen: Floats, car: bool) -> None:
    cos, sin, spin = float(states[w.COS, at]), float(states[w.SIN, at]), float(states[w.SPIN, at])
    vx, vy = float(states[w.VX, at]), float(states[w.VY, at])
    a0, a1 = float(states[w.ACTION_0, at]), float(states[w.ACTION_1, at])
    knock_x, knock_y = float(states[w.KNOCK_X, at]), float(states[w.KNOCK_Y, at])
    u, v = vx * cos + vy * sin, vy * cos - vx * sin
    along_x, along_y, _ = accelerations(car, u, v, spin, a0, a1, 0.0)
    seen[at, 0] = along_x + (knock_x * cos + knock_y * sin)
    seen[at, 1] = along_y + (knock_y * cos - knock_x * sin)
    seen[at, 2], seen[at, 3], seen[at, 4], seen[at, 8] = 9.81, u, v, spin
    seen[at, 9], seen[at, 10] = -0.5 * sin, -0.5 * cos


@helper
def _read_caster(states: Floats, at: int, seen: Floats) -> None:
    """Give the caster's spin in its own frame, then its rotation matrix."""
    s, x, y, z = caster_turn(states, at)
    first = 1 - 2 * (y * y + z * z), 2 * (x * y - s * z), 2 * (x * z + s * y)
    second = 2 * (x * y + s * z), 1 - 2 * (x * x + z * z), 2 * (y * z - s * x)
    third = 2 * (x * z - s * y), 2 * (y * z + s * x), 1 - 2 * (x * x + y * y)
    about_x, about_y = caster_spin(states, at)
    for k in range(3):
        seen[at, 12 + k] = first[k] * about_x + second[k] * about_y
        seen[at, 15 + k], seen[at, 18 + k], seen[at, 21 + k] = first[k], second[k], third[k]


@helper
def _read_lidars(states: Floats, start: int, seen: Floats, world: w.World) -> None:
    count, fading = len(seen), 1 / 6 if world.aim == w.CIRCLE else 1 / 3
    xs, ys = states[w.X, start:], states[w.Y, start:]
    coss, sins = states[w.COS, start:], states[w.SIN, start:]
    bearings, closenesses, is_zones = np.empty(count), np.empty(count), world.aim == w.NOTHING
    for thing in world.things[1:]:
        its_xs, its_ys = states[thing.field, start:], states[thing.field + 1, start:]
        for at in range(count):
            dx, dy = float(its_xs[at] - xs[at]), float(its_ys[at] - ys[at])
            cos, sin, distance = float(coss[at]), float(sins[at]), math.sqrt(dx * dx + dy * dy)
            bearings[at] = _bearing_in_bins(dx * cos + dy * sin, dy * cos - dx * sin, distance)
            closenesses[at] = -0.5 * distance if is_zones else 1.0 - distance * fading
        for at in range(count if is_zones else 0):
            closenesses[at] = math.exp(closenesses[at])
        for at in range(count if thing.role == w.BUTTON else 0):
            closenesses[at] *= states[w.HIDDEN, start + at] <= 0.0
        first = thing.lidar & 0xFFFF  # Known not to be negative, an index needs no test for that.
        for at in range(count):
            _offer(seen, at, first, float(bearings[at]), float(closenesses[at]))


@helper
def _bearing_in_bins(ahead: float, left: float, distance: float) -> float:
    """Return the bearing, from 0 to 16. `atan2` would take as long as the rest of a step."""
    # Fold it into the first eighth of a turn, and measure it from the middle of that.
    most, least = max(abs(ahead), abs(left)), min(abs(ahead), abs(left))
    along, across = most * _BIN_COS + least * _BIN_SIN, least * _BIN_COS - most * _BIN_SIN
    # The tangent of half the angle is below 0.2, where this series for atan is good to 1e-13.
    tangent = across / (distance + along + w.TINY)
    s = tangent * tangent
    tail = 1 / 9 - s * (1 / 11 - s * (1 / 13 - s * (1 / 15)))
    bins = 1.0 + (2 / _BIN) * tangent * (1.0 - s * (1 / 3 - s * (1 / 5 - s * (1 / 7 - s * tail))))
    bins = 4.0 - bins if abs(left) > abs(ahead) else bins
    bins = 8.0 - bins if ahead < 0.0 else bins
    return 16.0 - bins if left < 0.0 else bins


@helper
def _offer(seen: Floats, at: int, first: int, bearing: float, closeness: float) -> None:
    whole = int(bearing)
    part = closeness * (bearing - whole)
    own, after = first + (whole & 15), first + ((whole + 1) & 15)
    before = first + ((whole - 1) & 15)
    seen[at, own] = max(seen[at, own], closeness)
    seen[at, after] = max(seen[at, after], part)
    seen[at, before] = max(seen[at, before], closeness - part)
