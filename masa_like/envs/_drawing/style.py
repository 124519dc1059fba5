"""The colours and the lettering that all pictures share."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFont

Frame = NDArray[np.uint8]

# Okabe and Ito's palette, whose colours stay apart under the common kinds of colour blindness.
ORANGE, SKY, GREEN, YELLOW = "#E69F00", "#56B4E9", "#009E73", "#F0E442"
BLUE, VERMILION, PINK = "#0072B2", "#D55E00", "#CC79A7"
INK, SLATE, GREY, PAPER, WHITE = "#1B1F27", "#4A5160", "#D5D8DE", "#F7F6F1", "#FFFFFF"


@lru_cache(maxsize=32)
def font(size: float) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Return the font that ships with Pillow, so that pictures are alike on every machine."""
    return ImageFont.load_default(max(size, 1))


def frame_shape(size: int, height: float, width: float) -> tuple[int, int]:
    """Scale to `size` on the longer side. The shorter is even, as video encoders prefer."""
    shorter = min(size, max(2, 2 * round(size * min(height, width) / max(height, width) / 2)))
    if height == width:
        return size, size
    return (size, shorter) if height > width else (shorter, size)


def scaled_frame(image: Image.Image, size: int) -> Frame:
    height, width = frame_shape(size, image.height, image.width)
    return np.array(image.resize((width, height), Image.Resampling.BILINEAR))
