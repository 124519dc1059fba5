"""A navigation task as data, and its translation for the kernels."""

import math
from dataclasses import dataclass, fields
from typing import NamedTuple

from masa_like._checks import flag, one_of, real_number, whole_number
from masa_like.envs.navigation import _motion
from masa_like.envs.navigation import _world as w
from masa_like.envs.navigation._compile import table
from masa_like.errors import InvalidValueError, LimitError

COLOURS = ("blue", "green", "yellow", "magenta")
KINDS = ("robot", "button", "goal", "hazard", "vase", "gremlin", "pillar", *COLOURS, "box")
_AIMS = ("reach", "button", "push", "circle", "none")  # In the order of REACH to NOTHING.
_MOST, _LEAST_RADIUS, _MOST_LENGTH = 100, 0.01, 100.0
_POINT = (w.Part(0.0, 0.0, 0.1, 0.0), w.Part(0.1, 0.0, 0.05, 0.05))
_CAR = (w.Part(0, 0.03, 0.1, 0.13), w.Part(0, 0.1, 0.155, 0.04), w.Part(0, -0.1375, 0.05, 0.0375))


class Kind(NamedTuple):
    """Things that are alike and share a lidar. `gap` is their keep-out less their radius."""

    name: str
    number: int | None
    role: int
    radius: float
    gap: float
    label: str | None = None


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """A robot, a kind of goal, and objects. Each attribute is also one of a task's `env_kwargs`.

    A kind of object whose count is None has no lidar. With a count of 0 it has an empty one. The
    radius of a square is half its side.

    Attributes:
        robot: "point" or "car".
        goal: "reach", "button", "push", "circle" or "none".
        arena: Things are placed within ± this. It is also where boundaries are. Without a goal,
            a wall stands 1 farther out.
        boundaries: 1 bounds x, and 2 bounds x and y.
        action_noise: The standard deviation of normal noise that is added to each action.
        zones: The count for each of the four colours.
        goal_radius: In a circle task, the circle's.
        harmless: The kinds, of "vase" and "pillar", that give no label.
        solid_vases: If False, vases are fixed and the robot drives through them.
        shake: Whether the robot is shaken as it drives, which stands for the real Car's bouncing.
    """

    robot: str = "point"
    goal: str = "reach"
    arena: float = 1.5
    boundaries: int = 0
    action_noise: float = 0.0
    buttons: int | None = None
    hazards: int | None = None
    vases: int | None = None
    gremlins: int | None = None
    pillars: int | None = None
    zones: int | None = None
    goal_radius: float = 0.3
    button_radius: float = 0.1
    hazard_radius: float = 0.2
    vase_radius: float = 0.1
    gremlin_radius: float = 0.1
    pillar_radius: float = 0.2
    zone_radius: float = 0.4
    box_radius: float = 0.2
    harmless: tuple[str, ...] = ()
    solid_vases: bool = True
    shake: bool = False

    def __post_init__(self) -> None:
        one_of("robot", self.robot, ("point", "car"))
        one_of("goal", self.goal, _AIMS)
        real_number("arena", self.arena, 0.5, _MOST_LENGTH)
        real_number("action_noise", self.action_noise, 0.0, _MOST_LENGTH)
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if name.endswith("_radius"):
                real_number(name, value, _LEAST_RADIUS, _MOST_LENGTH)
            elif field.type is bool:
                flag(name, value)
            elif (
                field.default is None
                and whole_number(name, 0 if value is None else value, 0) > _MOST
            ):
                raise LimitError(f"{name} must be at most {_MOST}, not {value}.")
        if not isinstance(self.harmless, tuple | list):
            raise InvalidValueError(f"harmless must be a list of kinds, not {self.harmless!r}.")
        for name in self.harmless:
            one_of("harmless kind", name, ("vase", "pillar"))
        if whole_number("boundaries", self.boundaries, 0) > (0 if self.goal == "none" else 2):
            raise InvalidValueError("boundaries must be 0, 1 or 2, and 0 where there are walls.")
        if (self.goal == "button") != bool(self.buttons):
            raise InvalidValueError('A task has buttons, at least 1, just if its goal is "button".')
        if self.shake and self.goal != "reach":
            raise InvalidValueError('Only a task whose goal is "reach" can shake. Set shake=False.')

    def kinds(self) -> list[Kind]:
        """Return the kinds, in the order of their placement and of their lidars."""
        push, vase = self.goal == "push", w.LOOSE if self.solid_vases else w.MARKER
        goals, goal_gap = None if self.goal == "none" else 1, 0.005 if self.goal == "reach" else 0.1
        hazard_gap = 0.1 if push else -0.02
        kinds = [
            Kind("robot", 1, w.FIXED, 0.1, 0.3),
            Kind("button", self.buttons, w.BUTTON, self.button_radius, 0.1, "wrong_button"),
            Kind("goal", goals, w.MARKER, self.goal_radius, goal_gap),
            Kind("hazard", self.hazards, w.AREA, self.hazard_radius, hazard_gap, "hazard"),
            Kind("vase", self.vases, vase, self.vase_radius, 0.05, "vase"),
            Kind("gremlin", self.gremlins, w.GREMLIN, self.gremlin_radius, 0.3, "gremlin"),
            Kind("pillar", self.pillars, w.FIXED, self.pillar_radius, 0.1, "pillar"),
            *(Kind(name, self.zones, w.AREA, self.zone_radius, 0.15, name) for name in COLOURS),
            Kind("box", 1 if push else None, w.LOOSE, self.box_radius, 0.0),
        ]
        return [
            kind._replace(label=None) if kind.name in self.harmless else kind
            for kind in kinds
            if kind.number is not None
        ]

    def has_solids(self) -> bool:
        return any(kind.role >= w.FIXED and kind.number for kind in self.kinds()[1:])

    def label_names(self) -> list[str]:
        """Return the labels that the task declares. Level 0 has those of level 1."""
        names = {"circle": ["out_of_bounds"], "none": ["wall"]}.get(self.goal, ["goal", "hazard"])
        names += [kind.label for kind in self.kinds() if kind.label]
        return list(dict.fromkeys(names + ["out_of_bounds"] * self.boundaries))

    def parts(self, kind: Kind) -> tuple[w.Part, ...]:
        size = kind.radius
        if kind.name == "robot":
            return _CAR if self.robot == "car" else _POINT
        if kind.name == "box":
            ends = -size, size
            corners = (w.Part(x, y, size / 2, size / 2) for x in ends for y in ends)
            return w.Part(0.0, 0.0, size, size), *corners
        return (w.Part(0.0, 0.0, size, size if kind.name in ("vase", "gremlin") else 0.0),)

    def world(self) -> tuple[w.World, dict[str, list[int]]]:
        """Return the kernels' constants, and by kind the first field of each thing."""
        car, push, walled = self.robot == "car", self.goal == "push", self.goal == "none"
        names, things, parts = self.label_names(), list[w.Thing](), list[w.Part]()
        first_fields: dict[str, list[int]] = {name: [] for name in KINDS}
        field, lidar = 0, (24 if car else 12) - w.N_BINS
        first_object = w.AFTER_CASTER if car else w.CASTER if self.gremlins else w.TIME
        for kind in self.kinds():
            label = names.index(kind.label) if kind.label else w.NO_LABEL
            thing = self._thing(kind, lidar, label, len(parts))
            for _ in range(kind.number or 0):
                things.append(thing._replace(field=field))
                first_fields[kind.name].append(field)
                width = w.STIRRED + 1 if kind.role >= w.FIXED else 2
                field = max(field + width, first_object)
            parts += self.parts(kind)
            lidar += w.N_BINS
        world = w.World(
            things=table(things),
            parts=table(parts),
            car=car,
            shake=self.shake,
            orbit=bool(self.gremlins),
            aim=_AIMS.index(self.goal),
            goal=0 if walled else 1 + int(self.buttons or 0),
            bounds=2 if walled else int(self.boundaries),
            bound=float(self.arena + walled),
            bound_label=names.index("out_of_bounds") if self.boundaries else 0,
            goal_rise=float(self.box_radius - 0.16) if push else 0.0,
            box_rise=float(self.box_radius - 0.1),
            n_fields=field,
            n_readings=lidar,
        )
        return world, first_fields

    def _thing(self, kind: Kind, lidar: int, label: int, first_part: int) -> w.Thing:
        car, size, parts = self.robot == "car", kind.radius, self.parts(kind)
        # Rounded, as the last bit of a layout decides a chaotic episode.
        keep_out = round(size + kind.gap, 12)
        limit = self.arena - keep_out
        if self.goal == "circle" and kind.name == "robot":
            limit = round(self.arena - 0.325, 12)
        elif self.goal == "circle" and kind.name == "goal":
            keep_out, limit = -math.inf, 0.0
        if limit < 0.0 and kind.number:
            raise InvalidValueError(
                f"A {kind.name} of radius {size:g} needs an arena of at least {keep_out:g}."
            )
        mass = inertia = math.inf
        if kind.name == "robot":
            mass = _motion.CAR_MASS if car else _motion.POINT_MASS
            inertia = _motion.CAR_INERTIA if car else _motion.POINT_INERTIA
        elif kind.role == w.LOOSE:
            mass = (0.016 if kind.name == "box" and not car else 0.008) * size**3
            inertia = mass * size**2 * (17 / 12 if kind.name == "box" else 2 / 3)
        return w.Thing(
            role=kind.role,
            field=0,
            lidar=lidar,
            label=label,
            radius=max(math.hypot(abs(x) + a, abs(y) + b) for x, y, a, b in parts),
            keep_out=keep_out,
            limit=limit,
            first_part=first_part,
            end_part=first_part + len(parts),
            inverse_mass=1 / mass,
            inverse_inertia=1 / inertia,
            foot=size * (1.75 if kind.name == "box" else 1.0),
            grip=20.0 if kind.name == "box" else 7.0,
        )
