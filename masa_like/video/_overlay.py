"""The strip of figures under each frame."""

from bisect import bisect_right
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from masa_like.constraints._constraint import Constraint
from masa_like.video._captions import Line, Tone, captions
from masa_like.video._frames import Image
from masa_like.video._sidecar import Note

_LEAST_WIDTH = 384
_FONT_SIZES_PER_WIDTH = 27
_LEAST_FONT = 15
_PAPER = (22, 25, 31)
_HAZARD = (255, 214, 0)
_RED = (190, 22, 34)
# The colour of the text, and of what lies behind it.
_COLOURS = {
    Tone.PLAIN: ((235, 238, 242), _PAPER),
    Tone.QUIET: ((200, 205, 214), (48, 53, 64)),
    Tone.GOOD: ((255, 255, 255), (20, 115, 62)),
    Tone.BAD: ((255, 255, 255), _RED),
    Tone.SHIELD: ((255, 255, 255), (28, 88, 190)),
}


class Overlay:
    """Draws on the frames of one video, the first of which fixes the layout."""

    def __init__(self, constraints: Mapping[str, Constraint]) -> None:
        self._constraints = constraints
        self._shielded: bool | None = None

    def draw(self, image: Image, note: Note) -> Image:
        if self._shielded is None:
            self._shielded = "shield" in note
        picture = _enlarged(image)
        height, width, _ = picture.shape
        size = max(_LEAST_FONT, min(width, 2 * height) // _FONT_SIZES_PER_WIDTH)
        # The border lies outside the picture, as violations often happen at its edge.
        border = 2 * (size // 4)
        full_width = max(width, _LEAST_WIDTH) + 2 * border
        mount = _mount(height + 2 * border, full_width, border, bool(note["cost"]))
        lines = captions(note, self._constraints, self._shielded)
        drawn = np.concatenate([mount, *(_row(line, full_width, size) for line in lines)])
        left = (full_width - width) // 2
        drawn[border : border + height, left : left + width] = picture
        return drawn


def _enlarged(image: Image) -> Image:
    """Scale a small image by a whole factor, towards the width that the text needs."""
    factor = _LEAST_WIDTH // max(image.shape[:2])
    return image.repeat(factor, axis=0).repeat(factor, axis=1) if factor > 1 else image


@lru_cache(maxsize=4)
def _mount(height: int, width: int, border: int, striped: bool) -> Image:
    """Return what lies behind the picture. Stripes, unlike a colour, also show in grey."""
    mount = np.full((height, width, 3), _PAPER, np.uint8)
    if striped:
        stripe = np.add.outer(np.arange(height), np.arange(width)) // (2 * border) % 2
        mount[:] = np.array([_HAZARD, _RED], np.uint8)[stripe]
        mount[border:-border, border:-border] = _PAPER
    return mount


@lru_cache(maxsize=32)
def _row(line: Line, width: int, size: int) -> Image:
    """Draw one line. Most are the same from one frame to the next."""
    height, margin = 2 * round(0.75 * size), size // 2
    ink, paper = _COLOURS[line.tone]
    row = Pillow.new("RGB", (width, height), paper)
    draw = ImageDraw.Draw(row)
    font, right = _font(size), _drawable(line.right)
    room = width - 3 * margin - font.getlength(right)
    draw.text((margin, height // 2), _shortened(_drawable(line.left), font, room), ink, font, "lm")
    draw.text((width - margin, height // 2), right, ink, font, "rm")
    if line.filled is not None:
        top, span = height - max(2, size // 7), width - 2 * margin
        draw.rectangle((margin, top, margin + span, height), _COLOURS[Tone.QUIET][1])
        if line.filled:
            draw.rectangle((margin, top, margin + round(line.filled * span), height), _HAZARD)
    return np.asarray(row)


@lru_cache(maxsize=4)
def _font(size: int) -> Any:
    return ImageFont.load_default(size)  # Built into Pillow.


def _drawable(text: str) -> str:
    """Escape all but printable ASCII, which the font may lack, and widen its narrow spaces."""
    escaped = (c if " " <= c <= "~" else c.encode("unicode_escape").decode() for c in text)
    return "".join(escaped).replace(" ", "  ")


def _shortened(text: str, font: Any, room: float) -> str:
    if font.getlength(text) <= room:
        return text
    fitting = bisect_right(range(len(text)), room, key=lambda n: font.getlength(f"{text[:n]}..."))
    return f"{text[: max(fitting - 1, 0)]}..."
