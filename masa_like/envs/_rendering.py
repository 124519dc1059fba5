"""The render modes that the built-in environments share."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from masa_like._checks import one_of, whole_number
from masa_like.envs import _human
from masa_like.errors import LimitError

_LARGEST_FRAME = 4096


class Rendering(ABC):
    """Gives `render` and `close` to an environment that can draw a frame and write a text."""

    metadata: dict[str, Any]
    render_mode: str | None

    def _set_rendering(self, render_mode: str | None, render_window_size: int) -> None:
        if render_mode is not None:
            one_of("render_mode", render_mode, self.metadata["render_modes"])
        self.render_mode = render_mode
        self.render_window_size = whole_number("render_window_size", render_window_size)
        if self.render_window_size > _LARGEST_FRAME:
            raise LimitError(f"render_window_size must be at most {_LARGEST_FRAME}.")
        self._watched = render_mode == "human"

    def render(self) -> Any:
        """Return a new frame or a text, or in `human` mode show the state and return None."""
        if self.render_mode == "rgb_array":
            return self._frame()
        if self.render_mode == "ansi":
            return self._text()
        if self.render_mode is None:
            gym.logger.warn("Nothing is rendered. Pass env_kwargs={'render_mode': 'rgb_array'}.")
        elif _human.has_window():
            _human.show_frame(self._frame(), self.metadata["render_fps"])
        else:
            _human.show_text(self._text(), self.metadata["render_fps"])
        return None

    def close(self) -> None:
        if self._watched:
            _human.close_window()

    @abstractmethod
    def _frame(self) -> NDArray[np.uint8]: ...

    @abstractmethod
    def _text(self) -> str: ...
