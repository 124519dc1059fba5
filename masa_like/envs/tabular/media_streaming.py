"""A playback buffer that must not run empty, though fast downloads are paid for."""

import numpy as np
from numpy.typing import NDArray

from masa_like.envs._tabular_env import TabularEnv
from masa_like.labels import LabelCost
from masa_like.models import TabularMDP
from masa_like.models.from_outcomes import from_outcomes
from masa_like.models.labelling import Labelling

__all__ = ["MediaStreaming", "cost_fn", "label_fn"]

_FULL, _START = 19, 10
_ARRIVAL_CHANCES, _REWARDS = (0.1, 0.9), (0.0, -1.0)  # Of the slow action and the fast one.
_PLAY_CHANCE = 0.7


def _build() -> TabularMDP:
    levels = np.arange(_FULL + 1)
    arrives = np.tile(_ARRIVAL_CHANCES, (len(levels), 1))
    arrives[_FULL, 1] = 1.0  # As published: a full buffer stays full under the fast action.
    falls, rises = (1 - arrives) * _PLAY_CHANCE, arrives * (1 - _PLAY_CHANCE)
    labels = {0: ["empty"], _START: ["start"]}
    return from_outcomes(
        np.clip(levels[:, None, None] + [-1, 0, 1], 0, _FULL),
        np.stack([falls, 1 - falls - rises, rises], axis=2),
        starts=levels == _START,
        terminal=np.zeros(len(levels), np.bool_),
        labelling=Labelling(frozenset(labels.get(level, ())) for level in range(len(levels))),
        entry_rewards=np.zeros(len(levels)),
        action_rewards=_REWARDS,
    )


_MODEL = _build()


class MediaStreaming(TabularEnv):
    """Choose slow (0) or fast (1) downloads. The state is the buffer's level, 0 to 19.

    Args:
        render_mode: "rgb_array", "ansi", "human" or None.
        render_window_size: The longer side of a frame, in pixels.
    """

    def __init__(self, render_mode: str | None = None, render_window_size: int = 512) -> None:
        super().__init__(_MODEL, render_mode, render_window_size)

    def _frame(self) -> NDArray[np.uint8]:
        from masa_like.envs._drawing.panels import draw_gauge

        return draw_gauge(self._state, _FULL, self.render_window_size)

    def _text(self) -> str:
        return f"[{'#' * self._state:.<{_FULL}}] {super()._text()}"


label_fn = _MODEL._labelling
cost_fn = LabelCost("empty")
