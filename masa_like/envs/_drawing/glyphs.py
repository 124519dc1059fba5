"""A fill and a shape for each kind of cell and piece, so that colour is never the only cue."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from PIL import Image, ImageDraw

from masa_like.envs._drawing import style
from masa_like.envs._drawing.style import INK, WHITE

_Pen = ImageDraw.ImageDraw
_SIDE = 240  # Shapes are drawn this large, and scaled down to smooth their edges.
_LINE = 9
_SMALLEST_SHAPE = 6


def _polygon(pen: _Pen, points: Sequence[tuple[float, float]], fill: str) -> None:
    pen.polygon(points, fill)
    pen.line([*points, *points[:2]], INK, _LINE, joint="curve")


def _star(pen: _Pen) -> None:
    tips = [(math.pi * tip / 5, 34 if tip % 2 else 76) for tip in range(10)]
    _polygon(pen, [(120 + r * math.sin(a), 126 - r * math.cos(a)) for a, r in tips], WHITE)


def _flame(pen: _Pen) -> None:
    outline = [(76, 196), (48, 148), (68, 84), (94, 120), (122, 36), (150, 116), (174, 78)]
    _polygon(pen, [*outline, (192, 148), (164, 196)], style.YELLOW)


def _bomb(pen: _Pen) -> None:
    pen.line([(130, 120), (164, 62), (190, 56)], INK, 16, joint="curve")
    pen.circle((112, 142), 66, INK, WHITE, 5)
    pen.circle((88, 118), 13, WHITE)
    pen.circle((194, 54), 18, style.YELLOW, INK, 5)


def _plus(pen: _Pen) -> None:
    steps = [(96, 52), (144, 52), (144, 96), (188, 96), (188, 144), (144, 144)]
    _polygon(pen, steps + [(_SIDE - x, _SIDE - y) for x, y in steps], WHITE)


def _ring(pen: _Pen) -> None:
    pen.circle((120, 120), 62, WHITE, style.SLATE, 14)


def _diamond(pen: _Pen) -> None:
    _polygon(pen, [(120, 56), (176, 120), (120, 184), (64, 120)], style.ORANGE)


def _border(pen: _Pen) -> None:
    pen.rectangle((0, 0, _SIDE, _SIDE), None, INK, 30)


def _agent(pen: _Pen) -> None:
    pen.circle((120, 120), 92, WHITE)
    pen.circle((120, 120), 82, style.SKY, INK, 12)
    for x in (94, 146):
        pen.ellipse((x - 11, 86, x + 11, 124), INK)
    pen.arc((80, 100, 160, 168), 30, 150, INK, _LINE)


def _shield(pen: _Pen) -> None:
    right = [(120, 30), (156, 50), (196, 56), (192, 128), (166, 178), (120, 212)]
    _polygon(pen, right + [(_SIDE - x, y) for x, y in right[-2:0:-1]], style.BLUE)
    pen.line([(84, 118), (112, 148), (160, 90)], WHITE, 20, joint="curve")


def _pacman(facing: int, pen: _Pen) -> None:
    pen.pieslice((28, 28, 212, 212), facing + 35, facing - 35, style.YELLOW, INK, _LINE)


def _ghost(facing: int, pen: _Pen) -> None:
    arc = [math.pi * step / 16 for step in range(17)]
    head = [(120 - 74 * math.cos(angle), 108 - 74 * math.sin(angle)) for angle in arc]
    hem = [(194 - 148 * step / 6, 180.0 if step % 2 else 206.0) for step in range(7)]
    _polygon(pen, head + hem, style.VERMILION)
    right, down = math.cos(math.radians(facing)), math.sin(math.radians(facing))
    for x in (91, 149):
        pen.circle((x, 108), 23, WHITE)
        pen.circle((x + 11 * right, 108 + 11 * down), 11, INK)


def _letter(letter: str, pen: _Pen) -> None:
    pen.text((120, 120), letter, WHITE, style.font(136), "mm", stroke_width=9, stroke_fill=INK)


_FACING = {"left": 180, "right": 0, "down": 90, "up": 270}
_SHAPES: dict[str, Callable[[_Pen], None]] = {
    "start": _ring,
    "goal": _star,
    "exit": _star,
    "lava": _flame,
    "bomb": _bomb,
    "medic": _plus,
    "food": _diamond,
    "target": _border,
    "agent": _agent,
    "shield": _shield,
    **{f"pacman {way}": partial(_pacman, angle) for way, angle in _FACING.items()},
    **{f"ghost {way}": partial(_ghost, angle) for way, angle in _FACING.items()},
}
_FILLS = {
    None: style.PAPER,
    "wall": style.SLATE,
    "start": style.GREY,
    "goal": style.GREEN,
    "exit": style.GREEN,
    "lava": style.VERMILION,
    "bomb": style.ORANGE,
    "medic": style.SKY,
    "green": style.GREEN,
    "yellow": style.YELLOW,
    "red": style.VERMILION,
    "blue": style.BLUE,
    "pink": style.PINK,
    "purple": "#5B3794",
}
# Paler than the palette, so that a label of the user's own does not pass for a built-in one.
_OWN_FILLS = ("#A9D8F5", "#F3CE80", "#8FD4C0", "#E6BCD3", "#C3B4E0", "#D9C7A8")


def cell_fill(character: str, meaning: str | None) -> str:
    return _FILLS.get(meaning) or _OWN_FILLS[ord(character) % len(_OWN_FILLS)]


def cell_glyph(character: str, meaning: str | None, side: int) -> Image.Image:
    """Return a cell's shape. A label that has none shows its character, as on the map."""
    if meaning is None or meaning == "wall" or side < _SMALLEST_SHAPE:
        return Image.new("RGBA", (side, side))
    if meaning in _SHAPES and meaning in _FILLS:
        return glyph(meaning, side)
    return glyph(character if character.isascii() else meaning[0], side)


@lru_cache(maxsize=256)
def glyph(name: str, side: int) -> Image.Image:
    """Return a shape, or else the letter `name`, on a clear square. Do not change it."""
    image = Image.new("RGBA", (_SIDE, _SIDE))
    _SHAPES.get(name, partial(_letter, name))(ImageDraw.Draw(image))
    return image.resize((side, side), Image.Resampling.LANCZOS)
