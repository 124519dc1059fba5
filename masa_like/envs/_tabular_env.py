"""An environment that samples a finite model."""

import math
from bisect import bisect_right
from itertools import accumulate
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from masa_like._checks import checked_index, one_of
from masa_like._gym import ResetOptions
from masa_like._gym_private import EnvBase
from masa_like.core.infos import InfoDict
from masa_like.envs._rendering import Rendering
from masa_like.errors import InvalidTypeError, InvalidValueError, ResetNeededError
from masa_like.models import TabularMDP

# Thresholds of cumulative probability, and the next state, reward and termination between them.
_Row = tuple[list[float], list[tuple[int, float, bool]]]


class TabularEnv(Rendering, EnvBase):
    """Samples a `TabularMDP`. The observation is the state's number.

    A step draws one `np_random.random()`, and picks by cumulative probability over the successors
    in increasing order. A reset draws likewise, unless there is one start state.
    `reset(options={"start_state": s})` starts in `s`.

    Args:
        model: The dynamics, rewards and labels.
        render_mode: "rgb_array", "ansi", "human" or None. Frames show the state and its labels.
        render_window_size: The longer side of a frame, in pixels.
    """

    render_window_size: int
    metadata: dict[str, Any] = {  # noqa: RUF012
        "render_modes": ["rgb_array", "ansi", "human"],
        "render_fps": 4,
    }

    def __init__(
        self, model: TabularMDP, render_mode: str | None = None, render_window_size: int = 512
    ) -> None:
        if not isinstance(model, TabularMDP):
            raise InvalidTypeError(f"model must be a TabularMDP, not {model!r}.")
        self._set_rendering(render_mode, render_window_size)
        self.observation_space = gym.spaces.Discrete(model._n_observations)  # type: ignore[assignment]
        self.action_space = gym.spaces.Discrete(model.n_actions)  # type: ignore[assignment]
        self._model = model
        self._n_actions = model.n_actions
        self._starts: list[int] = np.flatnonzero(model.initial).tolist()
        self._start_thresholds = _thresholds(model.initial[self._starts].tolist())
        # Python copies of the rows visited: indexing NumPy arrays would cost most of a step.
        self._rows: dict[int, _Row] = {}
        self._state = self._starts[0]
        self._running = False

    @property
    def model(self) -> TabularMDP:
        """The finite model that this environment samples."""
        return self._model

    def reset(
        self, *, seed: int | None = None, options: ResetOptions = None
    ) -> tuple[int, InfoDict]:
        self._running = False
        super().reset(seed=seed)
        if options:
            self._state = self._chosen_start(options)
        elif len(self._starts) == 1:
            self._state = self._starts[0]
        else:
            self._state = self._starts[
                bisect_right(self._start_thresholds, self.np_random.random())
            ]
        self._running = True
        if self._watched:
            self.render()
        return self._state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, InfoDict]:
        if not self._running:
            raise ResetNeededError
        if type(action) is not int or not 0 <= action < self._n_actions:
            action = checked_index("action", action, self._n_actions)
        index = self._state * self._n_actions + action
        thresholds, outcomes = self._rows.get(index) or self._load_row(index)
        draw = (self._generator or self.np_random).random()
        state, reward, terminated = outcomes[bisect_right(thresholds, draw)]
        self._state = state
        if terminated:
            self._running = False
        if self._watched:
            self.render()
        return state, reward, terminated, False, {}

    def _frame(self) -> NDArray[np.uint8]:
        from masa_like.envs._drawing.panels import draw_card

        return draw_card(f"state {self._state}", self._label_text(), self.render_window_size)

    def _text(self) -> str:
        return f"state {self._state} {self._label_text()}".rstrip() + "\n"

    def _label_text(self) -> str:
        return ", ".join(sorted(self._model.labels_of(self._state)))

    def _load_row(self, index: int) -> _Row:
        model = self._model
        successors, probabilities, rewards = zip(*model._outcomes(index), strict=True)
        first_copy = model._n_observations
        outcomes = [
            (s if s < first_copy else model._copy_of[s - first_copy], r, bool(model.terminal[s]))
            for s, r in zip(successors, rewards, strict=True)
        ]
        row = self._rows[index] = _thresholds(list(probabilities)), outcomes
        return row

    def _chosen_start(self, options: dict[str, object]) -> int:
        for name in options:
            one_of("reset option", name, ["start_state"])
        state = checked_index("start_state", options["start_state"], self._model._n_observations)
        if self._model.terminal[state]:
            raise InvalidValueError(f"start_state {state} is terminal.")
        return state


def _thresholds(probabilities: list[float]) -> list[float]:
    # The last outcome takes whatever rounding leaves over.
    return [*accumulate(probabilities[:-1]), math.inf]
