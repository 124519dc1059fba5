"""The data that the kernels work on: the fields of a state, and the constants of a task.

Kernels take `states` as [field, copy]. Their inner loops run over the copies, so that the compiler
can use vector instructions. They fill in arrays that they are given, as to return one is slow.
Units are metres, seconds, kilograms and radians.
"""

from collections.abc import Sequence
from typing import NamedTuple

# The fields of a solid body, counted from its first. Other things have X and Y only. The robot's
# come first in a state. A loose body is awake for STIRRED more steps.
X, Y, COS, SIN, VX, VY, SPIN, STIRRED = range(8)
# The last action; the seed of later draws; the last step's labels, as bits; the steps for which
# buttons stay hidden; and the acceleration that contacts gave the robot.
ACTION_0, ACTION_1, STREAM, EVENTS, HIDDEN, KNOCK_X, KNOCK_Y = range(7, 14)
# The gremlins' clock, then their shared offset (x, y, vx, vy). The caster's turn, as a quaternion.
# Each step copies the state, so the objects start at the first of these that a task has no use for.
TIME, ORBIT, CASTER, AFTER_CASTER = 14, 15, 19, 23

# What a task pays for.
REACH, PRESS, PUSH, CIRCLE, NOTHING = range(5)
# What a thing does. Those from FIXED on are solid.
MARKER, AREA, FIXED, BUTTON, GREMLIN, LOOSE = range(6)

GOAL_LABEL, NO_LABEL = 0, -1
N_BINS = 16
TINY = 1e-300  # Keeps 0 / 0 away.


class Part(NamedTuple):
    """A rectangle, by its centre and half-sides in its body's frame. A disc has no `half_y`."""

    x: float
    y: float
    half_x: float
    half_y: float


class Thing(NamedTuple):
    """The robot, the goal or an object.

    Attributes:
        role: One of MARKER to LOOSE.
        field: The first of its fields in a state.
        lidar: The first of its bins in an observation.
        label: The number of the label for entering or touching it.
        radius: That of a disc, or else of a circle round all its parts.
        keep_out: Two things are placed at least the sum of these apart.
        limit: The greatest |x| and |y| at which it is placed.
        first_part: Its parts are `parts[first_part:end_part]`.
        foot: A loose body stands on feet at (±foot, ±foot).
        grip: The most that the floor slows it by, in m/s².
    """

    role: int
    field: int
    lidar: int
    label: int
    radius: float
    keep_out: float
    limit: float
    first_part: int
    end_part: int
    inverse_mass: float
    inverse_inertia: float
    foot: float
    grip: float


class World(NamedTuple):
    """A task, as the kernels read it.

    Attributes:
        aim: One of REACH to NOTHING.
        goal: The index of the goal in `things`, whose first is the robot. 0 if there is none.
        bounds: How many axes have a boundary, at ±`bound`. Beyond it holds `bound_label`.
        goal_rise: In a push task, the box's height above the goal. `box_rise` is above the robot.
    """

    things: Sequence[Thing]
    parts: Sequence[Part]
    car: bool
    shake: bool
    orbit: bool
    aim: int
    goal: int
    bounds: int
    bound: float
    bound_label: int
    goal_rise: float
    box_rise: float
    n_fields: int
    n_readings: int
