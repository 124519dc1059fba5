"""The `human` render mode: a window where one can open, and otherwise the terminal."""

import sys
import time
from functools import cache
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray

_UNSEEN_DRIVERS = ("dummy", "offscreen")


@cache
def has_window() -> bool:
    """Return whether pygame is installed and finds a display."""
    if find_spec("pygame") is None:
        return False
    import pygame

    try:
        pygame.display.init()
    except pygame.error:
        return False
    return pygame.display.get_driver() not in _UNSEEN_DRIVERS


def show_frame(frame: NDArray[np.uint8], fps: float) -> None:
    import pygame

    pygame.display.init()
    picture = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
    window = pygame.display.get_surface()
    if window is None or window.get_size() != picture.get_size():
        window = pygame.display.set_mode(picture.get_size())
        pygame.display.set_caption("masa_like")
    window.blit(picture, (0, 0))
    pygame.event.pump()
    pygame.display.flip()
    time.sleep(1 / fps)


def show_text(text: str, fps: float) -> None:
    print(text, flush=True)
    if sys.stdout.isatty():  # Nobody watches a log as it is written.
        time.sleep(1 / fps)


def close_window() -> None:
    if (pygame := sys.modules.get("pygame")) is not None:
        pygame.display.quit()
