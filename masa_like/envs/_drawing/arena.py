"""A robot on a plane, seen from above. A point is a complex number, in metres, with y upwards."""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from masa_like.envs._drawing import style
from masa_like.envs._drawing.glyphs import glyph
from masa_like.envs._drawing.style import INK, WHITE, Frame

_FORBIDDEN = "#F1D7C1"  # Vermilion, thinned with the paper's colour.
_RULE, _ROBOT = 0.5, 0.1
_LARGEST_SMOOTHED = 1024
# A fill and a glyph for each kind, from the floor upwards.
_LOOKS = {
    "circle": (style.GREEN, ""),
    "blue": (style.BLUE, "B"),
    "green": (style.GREEN, "G"),
    "yellow": (style.YELLOW, "Y"),
    "magenta": (style.PINK, "M"),
    "goal": (style.GREEN, "goal"),
    "hazard": (style.VERMILION, "lava"),
    "button": (style.ORANGE, "start"),
    "pillar": (style.SLATE, ""),
    "vase": (style.GREY, ""),
    "box": (style.YELLOW, ""),
    "gremlin": (style.PINK, "ghost down"),
    "point": (style.SKY, ""),
    "car": (style.SKY, ""),
}
_FLAT = 7  # So many of them lie on the floor, and have no outline.


class Body(NamedTuple):
    """A thing of one of the kinds. Its parts are (x, y, half-sides); a disc's second side is 0."""

    kind: str
    centre: complex
    heading: complex
    parts: Sequence[tuple[float, float, float, float]]


class Scene(NamedTuple):
    """What a frame shows.

    Attributes:
        reach: How far from the origin the frame extends, unless the robot is farther.
        bodies: The robot, and then the other things.
        trail: The robot's x and y, and whether a shield acted, at each recent step up to now.
        limits: The greatest |x| and |y| that are within bounds.
        edge: The legend's name for those bounds.
        costs: The cost labels that hold now.
    """

    reach: float
    bodies: Sequence[Body]
    trail: Sequence[tuple[float, float, bool]]
    limits: tuple[float, float]
    edge: str
    costs: Sequence[str]


def draw_scene(scene: Scene, size: int) -> Frame:
    """Return a new square frame. It is drawn larger and scaled down, to smooth the edges."""
    robot, *others = scene.bodies
    zoom = 2 if size <= _LARGEST_SMOOTHED else 1
    farthest = max(abs(robot.centre.real), abs(robot.centre.imag))
    canvas = _Canvas(size * zoom, max(scene.reach, 1.15 * (farthest + 1.5 * _ROBOT)))
    _draw_ground(canvas, scene)
    for body in sorted(others, key=lambda body: list(_LOOKS).index(body.kind)):
        canvas.body(body)
    for marked, moves in groupby(pairwise(scene.trail), lambda move: move[1][2]):
        starts, ends = zip(*moves, strict=True)
        colour, width = (style.BLUE, 0.05) if marked else (style.SLATE, 0.02)
        canvas.line(_spaced([complex(x, y) for x, y, _ in (starts[0], *ends)]), colour, width)
    shielded = bool(scene.trail) and scene.trail[-1][2]
    if shielded or scene.costs:
        canvas.disc(robot.centre, 3 * _ROBOT, None, INK if scene.costs else style.BLUE, 0.025)
    canvas.body(robot)
    if shielded:
        canvas.stamp("shield", robot.centre + 2.1 * _ROBOT * (1 + 1j), 2.4 * _ROBOT)
    _draw_legend(canvas, scene)
    return np.array(canvas.image.reduce(zoom))


class _Canvas:
    """Draws in metres."""

    def __init__(self, size: int, reach: float) -> None:
        self.image, self.reach = Image.new("RGB", (size, size), style.PAPER), reach
        self._pen, self._scale = ImageDraw.Draw(self.image), size / (2 * reach)

    def body(self, body: Body, scale: float = 1.0) -> None:
        fill, shape = _LOOKS[body.kind]
        edge = "" if list(_LOOKS).index(body.kind) < _FLAT else INK
        for number, (x, y, half_x, half_y) in enumerate(body.parts):
            centre = body.centre + scale * body.heading * complex(x, y)
            if body.kind == "circle":
                self.disc(centre, scale * half_x + 0.025, None, fill, 0.05)
            elif half_y:
                corners = _rectangle(scale * half_x, scale * half_y)
                corners = [centre + body.heading * corner for corner in corners]
                is_nose = fill == style.SKY and number == len(body.parts) - 1
                self.polygon(corners, INK if is_nose else fill)
                self.line([*corners, *corners[:2]], edge, 0.015)
            else:
                self.disc(centre, scale * half_x, fill, edge, 0.015)
        if shape:
            self.stamp(shape, body.centre, 1.7 * scale * body.parts[0][2])

    def disc(
        self, centre: complex, radius: float, fill: str | None, edge: str, width: float
    ) -> None:
        self._pen.circle(
            self._pixel(centre), radius * self._scale, fill, edge or None, self._width(width)
        )

    def line(self, points: Sequence[complex], colour: str, width: float) -> None:
        self._pen.line(list(map(self._pixel, points)), colour, self._width(width), joint="curve")

    def polygon(self, points: Sequence[complex], fill: str) -> None:
        self._pen.polygon(list(map(self._pixel, points)), fill)

    def stamp(self, shape: str, centre: complex, side: float) -> None:
        picture = glyph(shape, min(self._width(side), self.image.width))
        x, y = self._pixel(centre)
        corner = round(x - picture.width / 2), round(y - picture.height / 2)
        self.image.paste(picture, corner, picture)

    def text(self, text: str, left: complex, height: float, colour: str) -> float:
        """Write from the middle of the left edge, and return the text's width."""
        font = style.font(self._width(height))
        self._pen.text(self._pixel(left), text, colour, font, "lm")
        return self._pen.textlength(text, font) / self._scale

    def _pixel(self, point: complex) -> tuple[float, float]:
        return (self.reach + point.real) * self._scale, (self.reach - point.imag) * self._scale

    def _width(self, length: float) -> int:
        return max(1, round(length * self._scale))


def _draw_ground(canvas: _Canvas, scene: Scene) -> None:
    far = canvas.reach
    canvas.polygon(_rectangle(far, far), _FORBIDDEN)
    allowed = _rectangle(*(min(limit, 2 * far) for limit in scene.limits))
    canvas.polygon(allowed, style.PAPER)
    # Rules are spaced wider as the view grows, so that there are never many.
    gap = _RULE * 2 ** max(0, int(math.log2(far / 2)))
    for number in range(-int(far / gap), int(far / gap) + 1):
        for axis in (1, 1j):
            ends = [axis * complex(number * gap, end) for end in (-far, far)]
            canvas.line(ends, style.GREY, 0.008)
    canvas.line([*allowed, *allowed[:2]], style.VERMILION, 0.03)


def _draw_legend(canvas: _Canvas, scene: Scene) -> None:
    """Name each kind along the bottom, and the present costs along the top."""
    far, kinds = canvas.reach, {body.kind: body for body in scene.bodies}
    names = [*kinds, *[scene.edge] * (scene.limits[0] < math.inf)]
    names += ["shield"] * any(marked for _, _, marked in scene.trail)
    unit = far * min(0.08, 1.9 / sum(2.0 + 0.55 * len(name) for name in names))
    strip = _rectangle(far, 0.75 * unit)
    canvas.polygon([corner - 1j * (far - 0.75 * unit) for corner in strip], WHITE)
    spot = complex(unit - far, 0.75 * unit - far)
    for name in names:
        if name in kinds:
            size = max(max(abs(x) + a, abs(y) + b) for x, y, a, b in kinds[name].parts)
            canvas.body(kinds[name]._replace(centre=spot, heading=1.0), 0.55 * unit / size)
        elif name == "shield":
            canvas.stamp(name, spot, 1.3 * unit)
        else:
            canvas.line([spot - 0.5j * unit, spot + 0.5j * unit], style.VERMILION, 0.2 * unit)
        text = "robot" if name == "point" else name.replace("_", " ")
        spot += 1.9 * unit + canvas.text(text, spot + 0.8 * unit, unit, INK)
    if scene.costs:
        canvas.polygon([corner + 1j * (far - 0.75 * unit) for corner in strip], style.VERMILION)
        corner = complex(0.5 * unit - far, far - 0.75 * unit)
        canvas.text(f"Cost: {', '.join(scene.costs)}", corner, unit, WHITE)


def _spaced(points: Sequence[complex]) -> list[complex]:
    """Drop points that crowd the last one, as a wide line of tiny pieces has ragged edges."""
    kept = [points[0]]
    for point in points[1:-1]:
        if abs(point - kept[-1]) >= _ROBOT / 2:
            kept.append(point)
    return [*kept, points[-1]]


def _rectangle(x: float, y: float) -> list[complex]:
    return [complex(-x, -y), complex(x, -y), complex(x, y), complex(-x, y)]
