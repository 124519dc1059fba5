"""Pictures of environments that have no map. They are drawn large, then scaled to the frame."""

from functools import lru_cache

from PIL import Image, ImageDraw

from masa_like.envs._drawing import style
from masa_like.envs._drawing.style import INK, Frame, font, scaled_frame

_WIDTH, _HEIGHT, _MARGIN = 1024, 384, 56
_CENTRE = _WIDTH // 2


def draw_card(heading: str, detail: str, size: int) -> Frame:
    """Return two lines of text."""
    image = Image.new("RGB", (_WIDTH, _HEIGHT), style.PAPER)
    pen = ImageDraw.Draw(image)
    for text, y, points, colour in ((heading, 150, 112, INK), (detail, 276, 64, style.BLUE)):
        fit = min(1, (_WIDTH - 2 * _MARGIN) / max(font(points).getlength(text), 1))
        pen.text((_CENTRE, y), text, colour, font(int(points * fit)), "mm")
    return scaled_frame(image, size)


def draw_gauge(level: int, full: int, size: int) -> Frame:
    """Return a buffer with `level` of its `full` slots filled."""
    return _gauge(level, full, size).copy()


@lru_cache(maxsize=32)
def _gauge(level: int, full: int, size: int) -> Frame:
    image = Image.new("RGB", (_WIDTH, _HEIGHT), style.PAPER)
    pen = ImageDraw.Draw(image)
    colour = style.BLUE if level else style.VERMILION
    left, right = _MARGIN, _WIDTH - _MARGIN
    if level:  # A play sign, or else a pause sign.
        pen.polygon([(left, 48), (left + 56, 80), (left, 112)], colour)
    else:
        for bar in (left, left + 34):
            pen.rectangle((bar, 48, bar + 20, 112), colour)
    pen.text((left + 80, 80), "playing" if level else "empty", INK, font(60), "lm")
    pen.text((right, 80), f"buffer {level} / {full}", INK, font(60), "rm")
    pen.rounded_rectangle((left, 152, right, 288), 16, style.WHITE, INK if level else colour, 6)
    pitch = (right - left - 28) / full
    for slot in range(full):
        x = left + 18 + slot * pitch
        pen.rounded_rectangle(
            (x, 172, x + pitch - 8, 268), 6, colour if slot < level else style.GREY
        )
    pen.text((left, 328), "0", style.SLATE, font(40), "lm")
    pen.text((right, 328), str(full), style.SLATE, font(40), "rm")
    return scaled_frame(image, size)
