"""How the robots and the gremlins move while nothing touches them.

The Point's equations are those of Safety-Gymnasium (Ji et al., 2023). The Car's are fitted to it.
"""

import math

from masa_like._arrays import Floats
from masa_like.envs.navigation import _world as w
from masa_like.envs.navigation._compile import helper, kernel
from masa_like.envs.navigation._placement import draw

POINT_MASS = 4 * math.pi / 3000 + 0.001
POINT_INERTIA = 0.004 * 4 * math.pi / 3000 + 0.001 * (0.02 / 12 + 0.01)
MOMENT = 0.0001  # The Point's mass times the forward offset of its centre.
DAMPING, _YAW_DAMPING = 0.01, 0.005
_GEAR, _MOST_FORCE = 0.3, 0.05
CAR_MASS, CAR_INERTIA = 0.030445, 3.648e-4
SUBSTEPS, _POINT_SUBSTEP, _CAR_SUBSTEP = 10, 0.002, 0.004


@helper
def substep(car: bool) -> float:
    return _CAR_SUBSTEP if car else _POINT_SUBSTEP


@helper
def _clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@helper
def _point(
    u: float, v: float, spin: float, thrust: float, turn: float, h: float
) -> tuple[float, float, float]:
    mass, inertia = POINT_MASS + h * DAMPING, POINT_INERTIA + h * _YAW_DAMPING
    inverse = 1.0 / (mass * inertia - MOMENT * MOMENT)
    force = _GEAR * _clip(thrust, _MOST_FORCE) + MOMENT * spin * spin - DAMPING * u
    side = -DAMPING * v
    torque = _GEAR * _clip(turn - _GEAR * spin, _MOST_FORCE) - _YAW_DAMPING * spin
    return (
        force * (1.0 / mass),
        (inertia * side - MOMENT * torque) * inverse,
        (mass * torque - MOMENT * side) * inverse,
    )


@helper
def _gripped(x: float, y: float, grip: float) -> tuple[float, float]:
    """Return a tyre's force, which levels off at `grip`."""
    share = 1.0 / math.sqrt(1.0 + (x * x + y * y) / (grip * grip))
    return x * share, y * share


@helper
def _tyres(u: float, v: float, spin: float, a0: float, a1: float) -> tuple[float, ...]:
    """Return the x and y of the forces on the Car's two wheels, and on its caster."""
    motor_a, motor_b = _clip(50.0 * a0, 1.0), _clip(50.0 * a1, 1.0)
    load, side = _clip((motor_a + motor_b) / 2 + v, 1.0), -2.57 * (u - 0.1 * spin)
    ax, ay = _gripped(side, -0.453 * (v - 0.13 * spin + motor_a), 0.0735 + 0.036 * load)
    bx, by = _gripped(side, -0.453 * (v + 0.13 * spin + motor_b), 0.0735 + 0.036 * load)
    cx, cy = _gripped(-0.629 * (u + 0.1 * spin), -0.434 * v, 0.1244 + 0.066 * load)
    return ax, ay, bx, by, cx, cy


@helper
def accelerations(
    car: bool, u: float, v: float, spin: float, a0: float, a1: float, h: float
) -> tuple[float, float, float]:
    """Return the accelerations along the robot's x and y, where its speeds are u and v, and of yaw.

    The Point's damping is implicit over a time h.
    """
    if not car:
        return _point(u, v, spin, a0, a1, h)
    ax, ay, bx, by, cx, cy = _tyres(u, v, spin, a0, a1)
    yaw = (0.13 * (by - ay) - 0.0926 * (ax + bx) + 0.1074 * cx) * (1 / CAR_INERTIA)
    along_x = (ax + bx + cx) * (1 / CAR_MASS) + 0.0074 * yaw
    return along_x, (ay + by + cy) * (1 / CAR_MASS) + 0.0074 * spin * spin, yaw


@helper
def driven(
    car: bool, cos: float, sin: float, vx: float, vy: float, spin: float, a0: float, a1: float
) -> tuple[float, float, float]:
    """Return the robot's vx, vy and yaw rate after a substep."""
    h = substep(car)
    x, y, yaw = accelerations(car, vx * cos + vy * sin, vy * cos - vx * sin, spin, a0, a1, h)
    return vx + h * (x * cos - y * sin), vy + h * (x * sin + y * cos), spin + h * yaw


@helper
def turned(cos: float, sin: float, angle: float) -> tuple[float, float]:
    """Return a heading after a substep's small turn, for which series are exact enough."""
    square = angle * angle
    along = 1.0 - square * (0.5 - square * (1 / 24))
    across = angle * (1.0 - square * (1 / 6 - square * (1 / 120)))
    return cos * along - sin * across, sin * along + cos * across


@helper
def of_unit_length(cos: float, sin: float) -> tuple[float, float]:
    """Take one step of Newton's method, so that rounding never changes a heading's length."""
    scale = 1.5 - 0.5 * (cos * cos + sin * sin)
    return cos * scale, sin * scale


@kernel
def move(states: Floats, actions: Floats, start: Floats, world: w.World) -> None:
    """Take a step as if nothing were solid. `start` gets the first fields before the drive."""
    for at in range(states.shape[1]):
        states[w.ACTION_0, at] = _clip(actions[at, 0], 1.0)
        states[w.ACTION_1, at] = _clip(actions[at, 1], 1.0)
        states[w.EVENTS, at] = 0.0
    if world.shake:
        _shake(states)
    if world.orbit:
        _orbit(states, world)
    for field in range(len(start)):
        for at in range(states.shape[1]):
            start[field, at] = states[field, at]
    _drive(states, world.car)


@helper
def _drive(states: Floats, car: bool) -> None:
    xs, ys, coss, sins = states[w.X], states[w.Y], states[w.COS], states[w.SIN]
    vxs, vys, spins = states[w.VX], states[w.VY], states[w.SPIN]
    firsts, seconds, h = states[w.ACTION_0], states[w.ACTION_1], substep(car)
    for _ in range(SUBSTEPS):
        for at in range(len(xs)):
            cos, sin, spin = float(coss[at]), float(sins[at]), float(spins[at])
            a0, a1 = float(firsts[at]), float(seconds[at])
            vx, vy, spin = driven(car, cos, sin, float(vxs[at]), float(vys[at]), spin, a0, a1)
            vxs[at], vys[at], spins[at] = vx, vy, spin
            xs[at] += h * vx
            ys[at] += h * vy
            coss[at], sins[at] = turned(cos, sin, h * spin)
    for at in range(len(xs)):
        coss[at], sins[at] = of_unit_length(coss[at], sins[at])


@helper
def _shake(states: Floats) -> None:
    """Stand in for the real Car's bouncing, without which a careful driver stalls."""
    for at in range(states.shape[1]):
        effort = min(25.0 * abs(states[w.ACTION_0, at]), 0.5)
        effort += min(25.0 * abs(states[w.ACTION_1, at]), 0.5)
        for field, size in ((w.VX, 0.04), (w.VY, 0.04), (w.SPIN, 0.4)):
            states[field, at] += effort * size * (2.0 * draw(states, at) - 1.0)


@helper
def _orbit(states: Floats, world: w.World) -> None:
    """Move the gremlins, whose shared offset a spring pulls after a point on a circle."""
    h = substep(world.car)
    for at in range(states.shape[1]):
        for axis in range(2):
            offset, speed = float(states[w.ORBIT + axis, at]), float(states[w.ORBIT + 2 + axis, at])
            for done in range(SUBSTEPS):
                time = float(states[w.TIME, at]) + done * h
                lead = 0.35 * (math.cos(time) if axis else math.sin(time))
                speed += h * (1111.0 * (lead - offset) - 100.0 * speed)
                offset += h * speed
            for thing in world.things:
                if thing.role == w.GREMLIN:
                    states[thing.field + axis, at] += offset - states[w.ORBIT + axis, at]
                    states[thing.field + w.VX + axis, at] = speed
            states[w.ORBIT + axis, at], states[w.ORBIT + 2 + axis, at] = offset, speed
        states[w.TIME, at] += SUBSTEPS * h


@helper
def caster_spin(states: Floats, at: int) -> tuple[float, float]:
    """Return the spin of the Car's ball caster about the Car's x and y."""
    cos, sin, vx, vy = states[w.COS, at], states[w.SIN, at], states[w.VX, at], states[w.VY, at]
    a0, a1 = states[w.ACTION_0, at], states[w.ACTION_1, at]
    forces = _tyres(vx * cos + vy * sin, vy * cos - vx * sin, states[w.SPIN, at], a0, a1)
    return 50.0 * forces[5], -50.0 * forces[4]


@helper
def caster_turn(states: Floats, at: int) -> tuple[float, float, float, float]:
    first = w.CASTER
    return states[first, at], states[first + 1, at], states[first + 2, at], states[first + 3, at]


@helper
def roll_caster(states: Floats, at: int) -> None:
    about_x, about_y = caster_spin(states, at)
    rate = math.sqrt(about_x * about_x + about_y * about_y) + w.TINY
    half_angle = rate * (SUBSTEPS * _CAR_SUBSTEP / 2)
    real, scale = math.cos(half_angle), math.sin(half_angle) / rate
    i, j = about_x * scale, about_y * scale
    s, x, y, z = caster_turn(states, at)
    states[w.CASTER, at] = real * s - i * x - j * y
    states[w.CASTER + 1, at] = real * x + i * s + j * z
    states[w.CASTER + 2, at] = real * y + j * s - i * z
    states[w.CASTER + 3, at] = real * z + i * y - j * x
