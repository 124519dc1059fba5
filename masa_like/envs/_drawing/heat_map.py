"""A value per cell over a map, with a colour bar and a key."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw

from masa_like.envs._board import Board
from masa_like.envs._drawing.glyphs import cell_glyph
from masa_like.envs._drawing.grid import cell_fills, draw_board
from masa_like.envs._drawing.style import GREY, INK, SLATE, WHITE, font

# Lightness falls steadily along these, so the order survives colour blindness and grey print.
_RAMP = np.array(
    [ImageColor.getrgb(c) for c in ("#FFFBD9", "#FDD37A", "#F58F52", "#CC4470", "#6A1478")]
)
_TEXT, _MARGIN, _LINE, _BAR_WIDTH, _BAR_HEIGHT, _PANEL = 15, 14, 26, 20, 200, 150


def draw_heat_map(
    board: Board,
    values: NDArray[np.float64],
    title: str,
    limits: tuple[float, float] | None,
    log: bool,
    size: int,
) -> Image.Image:
    walls = [character for character, meaning in board.legend if meaning == "wall"]
    is_wall = np.isin([list(row) for row in board.rows], walls)
    shown = ~is_wall & ~np.isnan(values)
    low, high = limits or _own_limits(values[shown], log)
    scale = np.log if log else np.positive
    span = scale(high) - scale(low)
    fills = cell_fills(board)
    fills[~is_wall] = ImageColor.getrgb(GREY)
    fills[shown] = _colours((scale(values[shown].clip(low, high)) - scale(low)) / span)
    ticks = (np.geomspace if log else np.linspace)(high, low, 5)
    names = [f"{tick:.3g}" for tick in ticks]
    if (values[shown] > high).any():
        names[0] += " or more"
    if (values[shown] < low).any():
        names[-1] += " or less"
    return _with_legend(draw_board(board, fills, size), board, title, names)


def _own_limits(values: NDArray[np.float64], log: bool) -> tuple[float, float]:
    usable = values[np.isfinite(values) & (values > 0 if log else True)]
    low, high = (float(usable.min()), float(usable.max())) if usable.size else (0.0, 0.0)
    if low < high:
        return low, high
    # One value everywhere. A risk of 1 must not look like a risk of 0.
    if high > 0:
        return high / 10 if log else 0.0, high
    return (0.1, 1.0) if log else (low, low + max(1.0, -low))


def _colours(fractions: NDArray[np.float64]) -> NDArray[np.uint8]:
    stops = np.linspace(0, 1, len(_RAMP))
    channels = [np.interp(fractions, stops, channel) for channel in _RAMP.T]
    return np.stack(channels, axis=-1).round().astype(np.uint8)


def _with_legend(drawn: Image.Image, board: Board, title: str, ticks: list[str]) -> Image.Image:
    key = [(char, meaning) for char, meaning in board.legend if meaning]
    top, left = _MARGIN + (_LINE if title else 0), drawn.width + 2 * _MARGIN
    key_top = top + _BAR_HEIGHT + _LINE
    width = max(left + _PANEL, round(font(_TEXT).getlength(title)) + 2 * _MARGIN)
    height = max(top + drawn.height, key_top + _LINE * len(key)) + _MARGIN
    image = Image.new("RGB", (width, height), WHITE)
    pen = ImageDraw.Draw(image)
    pen.text((_MARGIN, _MARGIN), title, INK, font(_TEXT))
    image.paste(drawn, (_MARGIN, top))

    bar = _colours(np.tile(np.linspace(1, 0, _BAR_HEIGHT)[:, None], _BAR_WIDTH))
    image.paste(Image.fromarray(bar), (left, top))
    pen.rectangle((left, top, left + _BAR_WIDTH, top + _BAR_HEIGHT), outline=SLATE)
    text_left = left + _BAR_WIDTH + 8
    for number, tick in enumerate(ticks):
        y = top + _BAR_HEIGHT * number // (len(ticks) - 1)
        pen.line((left + _BAR_WIDTH, y, text_left - 4, y), SLATE)
        pen.text((text_left, y), tick, INK, font(_TEXT), "lm")

    for number, (character, meaning) in enumerate(key):
        y = key_top + _LINE * number
        if meaning == "wall":
            pen.rectangle((left, y, left + _BAR_WIDTH, y + _BAR_WIDTH), SLATE)
        shape = cell_glyph(character, meaning, _LINE)
        image.paste(shape, (left - 3, y - 3), shape)
        pen.text((text_left, y + _BAR_WIDTH // 2), meaning, INK, font(_TEXT), "lm")
    return image
