"""A robot on a plane, seen from above."""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from masa_like.envs._drawing import style
from masa_like.envs._drawing.glyphs import glyph
from masa_like.envs._drawing.style import INK, WHITE, Frame

Point = Sequence[float]
Disc = tuple[Point, float]

_FORBIDDEN = "#F1D7C1"  # Vermilion, thinned with the paper's colour.
_RULE, _ROBOT, _VASE = 0.5, 0.1, 0.1
_LARGEST_SMOOTHED = 1024


class Scene(NamedTuple):
    """What a frame shows. Lengths are in metres, and y points up.

    Attributes:
        reach: How far from the origin the frame extends, unless the robot is farther.
        trail: The robot's x and y, and whether a shield acted, at each recent step up to now.
        heading: The robot's angle from the x axis.
        track: The radius of the circle to follow, if there is one.
        limits: The greatest |x| and |y| that are within bounds.
    """

    reach: float
    trail: Sequence[tuple[float, float, bool]]
    heading: float
    goals: Sequence[Disc] = ()
    hazards: Sequence[Disc] = ()
    vases: Sequence[Point] = ()
    track: float | None = None
    limits: tuple[float, float] = (math.inf, math.inf)


def draw_scene(scene: Scene, size: int) -> Frame:
    """Return a new square frame. It is drawn larger and scaled down, to smooth the edges."""
    *position, shielded = scene.trail[-1]
    zoom = 2 if size <= _LARGEST_SMOOTHED else 1
    canvas = _Canvas(size * zoom, max(scene.reach, max(map(abs, position)) + 3 * _ROBOT))
    _draw_ground(canvas, scene)
    for discs, fill, shape in (
        (scene.goals, style.GREEN, "goal"),
        (scene.hazards, style.VERMILION, "lava"),
    ):
        for centre, radius in discs:
            canvas.disc(centre, radius, fill)
            canvas.stamp(shape, centre, 1.7 * radius)
    for centre in scene.vases:
        canvas.square(centre, _VASE, 0.0, style.GREY, style.SLATE)
    for marked, moves in groupby(pairwise(scene.trail), lambda move: move[1][2]):
        starts, ends = zip(*moves, strict=True)
        colour, width = (style.BLUE, 0.05) if marked else (style.SLATE, 0.02)
        canvas.line(_spaced([point[:2] for point in (starts[0], *ends)]), colour, width)
    _draw_robot(canvas, position, scene.heading, bool(shielded))
    return np.array(canvas.image.reduce(zoom))


class _Canvas:
    """Draws in metres."""

    def __init__(self, size: int, reach: float) -> None:
        self.image, self.reach = Image.new("RGB", (size, size), style.PAPER), reach
        self._pen, self._scale = ImageDraw.Draw(self.image), size / (2 * reach)

    def disc(
        self, centre: Point, radius: float, fill: str | None, edge: str = "", width: float = 0.0
    ) -> None:
        self._pen.circle(
            self._pixel(centre), radius * self._scale, fill, edge or None, self._width(width)
        )

    def line(self, points: Sequence[Point], colour: str, width: float) -> None:
        self._pen.line(list(map(self._pixel, points)), colour, self._width(width), joint="curve")

    def polygon(self, points: Sequence[Point], fill: str) -> None:
        self._pen.polygon(list(map(self._pixel, points)), fill)

    def square(self, centre: Point, half: float, angle: float, fill: str, edge: str) -> None:
        turns = (angle + math.pi * (2 * corner + 1) / 4 for corner in range(6))
        corners = [_towards(centre, turn, half * math.sqrt(2)) for turn in turns]
        self.polygon(corners, fill)
        self.line(corners, edge, 0.015)

    def stamp(self, shape: str, centre: Point, side: float) -> None:
        picture, (x, y) = glyph(shape, self._width(side)), self._pixel(centre)
        corner = round(x - picture.width / 2), round(y - picture.height / 2)
        self.image.paste(picture, corner, picture)

    def _pixel(self, point: Point) -> tuple[float, float]:
        return (self.reach + point[0]) * self._scale, (self.reach - point[1]) * self._scale

    def _width(self, length: float) -> int:
        return max(1, round(length * self._scale))


def _draw_ground(canvas: _Canvas, scene: Scene) -> None:
    far = canvas.reach
    canvas.polygon(_rectangle(far, far), _FORBIDDEN)
    allowed = _rectangle(*(min(limit, 2 * far) for limit in scene.limits))
    canvas.polygon(allowed, style.PAPER)
    # Rules are spaced wider as the view grows, so that there are never many.
    gap = _RULE * 2 ** int(math.log2(far / scene.reach))
    for number in range(-int(far / gap), int(far / gap) + 1):
        canvas.line([(number * gap, -far), (number * gap, far)], style.GREY, 0.008)
        canvas.line([(-far, number * gap), (far, number * gap)], style.GREY, 0.008)
    if scene.track is not None:
        canvas.disc((0.0, 0.0), scene.track + 0.025, None, style.GREEN, 0.05)
    canvas.line([*allowed, *allowed[:2]], style.VERMILION, 0.03)


def _draw_robot(canvas: _Canvas, position: Point, heading: float, shielded: bool) -> None:
    if shielded:
        canvas.disc(position, 2.3 * _ROBOT, None, WHITE, 0.06)
        canvas.disc(position, 2.15 * _ROBOT, None, style.BLUE, 0.035)
    canvas.disc(position, 1.15 * _ROBOT, WHITE)
    canvas.disc(position, _ROBOT, style.SKY, INK, 0.015)
    canvas.square(_towards(position, heading, _ROBOT), 0.45 * _ROBOT, heading, INK, INK)
    if shielded:
        canvas.stamp("shield", _towards(position, math.pi / 4, 2.3 * _ROBOT), 2.4 * _ROBOT)


def _spaced(points: Sequence[Point]) -> list[Point]:
    """Drop points that crowd the last one, as a wide line of tiny pieces has ragged edges."""
    kept = [points[0]]
    for point in points[1:-1]:
        if math.dist(point, kept[-1]) >= _ROBOT / 2:
            kept.append(point)
    return [*kept, points[-1]]


def _rectangle(x: float, y: float) -> list[Point]:
    return [(-x, -y), (x, -y), (x, y), (-x, y)]


def _towards(point: Point, angle: float, distance: float) -> Point:
    return point[0] + distance * math.cos(angle), point[1] + distance * math.sin(angle)
