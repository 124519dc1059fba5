"""What the games share: two actions each, one vector of bits for all, and no end."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from masa_like._checks import checked_index, one_of, real_number
from masa_like._gym import Observation, Space
from masa_like.core.infos import InfoDict
from masa_like.envs import _human
from masa_like.envs.agents import check_actions
from masa_like.envs.games._picture import SHOWN_ROUNDS, GameScene, Round, as_text, draw
from masa_like.errors import InvalidValueError, ResetNeededError
from masa_like.labels import Labels

Bits = NDArray[np.uint8]
_MOST_REMEMBERED = 64


def payoff(what: str, value: object) -> float:
    return real_number(what, value, -math.inf)


def action_bits(moves: Iterable[int]) -> list[int]:
    return [bit for move in moves for bit in (1 - move, move)]


def moves_in(bits: Sequence[int], players: int) -> tuple[int, ...]:
    """Return each player's last action, or nothing before the first round."""
    return tuple(bits[1 : 2 * players : 2]) if bits[0] or bits[1] else ()


class BitLabels:
    """A game's `label_fn`. All players see the same bits, so it keeps its recent answers.

    Attributes:
        names: Every label that the game has.
    """

    def __init__(
        self, read: Callable[[bytes], Iterable[str]], size: int, names: Iterable[str]
    ) -> None:
        self.names = frozenset(names)
        self._read, self._size = read, size
        self._known: dict[bytes | None, Labels] = {}
        self._bits = b""
        self._labels: Labels = frozenset()

    def __call__(self, obs: Observation) -> Labels:
        # An array of wider numbers has more bytes than any that is known.
        bits = obs.tobytes() if type(obs) is np.ndarray else None
        if bits != self._bits:  # Comparing a long vector is much quicker than hashing it.
            self._labels = self._known.get(bits) or self._learn(np.asarray(obs, np.uint8).tobytes())
            self._bits = bits or b""
        return self._labels

    def _learn(self, bits: bytes) -> Labels:
        if len(bits) != self._size:
            raise InvalidValueError(
                f"This label_fn reads the game's {self._size} bits, but it was given {len(bits)}."
            )
        if len(self._known) == _MOST_REMEMBERED:
            self._known.clear()
        labels = self._known[bits] = frozenset(self._read(bits))
        return labels


class RepeatedGame(ParallelEnv):  # type: ignore[misc]
    """Players `player_0`, `player_1` and so on each choose 0 or 1, round after round.

    Args:
        name: The game's name.
        action_names: What each player's two actions are called.
        label_fn: Gives the labels of the bits.
        size: The number of bits.
        render_mode: "rgb_array", "ansi", "human" or None.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012
        "render_modes": ["rgb_array", "ansi", "human"],
        "render_fps": 4,
    }

    def __init__(
        self,
        name: str,
        action_names: Sequence[tuple[str, str]],
        label_fn: BitLabels,
        size: int,
        render_mode: str | None,
    ) -> None:
        if render_mode is not None:
            one_of("render_mode", render_mode, self.metadata["render_modes"])
        self.metadata = {**self.metadata, "name": name}
        self.render_mode, self.label_fn = render_mode, label_fn
        self.possible_agents = [f"player_{at}" for at in range(len(action_names))]
        self.agents: list[str] = []
        self.state_space = gym.spaces.Box(0, 1, (size,), np.uint8)
        self.observation_spaces = dict.fromkeys(self.possible_agents, self.state_space)
        self.action_spaces = {agent: gym.spaces.Discrete(2) for agent in self.possible_agents}
        self._action_names, self._watched = action_names, render_mode == "human"
        self._places = [(agent, at) for at, agent in enumerate(self.possible_agents)]
        self._never = dict.fromkeys(self.possible_agents, False)
        self._history: deque[Round] = deque(maxlen=SHOWN_ROUNDS)
        self._rounds = 0
        self._bits = self._begin()

    def _begin(self) -> Bits:
        """Return to the start, and give its bits."""
        return np.zeros(self.state_space.shape, np.uint8)

    def _play(self, moves: tuple[int, ...]) -> tuple[Bits, Sequence[float], bool]:
        """Play a round. Return the bits, each player's reward, and whether it was unsafe."""
        raise NotImplementedError

    def _summary(self) -> str:
        """Describe the present state in a few words."""
        raise NotImplementedError

    def observation_space(self, agent: str) -> Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space:
        return self.action_spaces[agent]

    def state(self) -> Bits:
        return self._bits.copy()

    def reset(
        self, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Bits], dict[str, InfoDict]]:
        """Start again. Nothing is random, and PettingZoo's tests pass options of their own."""
        self.agents = list(self.possible_agents)
        self._history.clear()
        self._rounds = 0
        self._bits = self._begin()
        if self._watched:
            self.render()
        return {agent: self.state() for agent in self.agents}, {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        agents, never = self.agents, self._never
        if not agents:
            raise ResetNeededError
        if type(actions) is not dict or len(actions) != len(agents):
            check_actions(actions, agents, agents)
        moves: list[int] = []
        for agent in agents:
            move: Any = actions.get(agent)
            if type(move) is not int or not 0 <= move <= 1:
                if move is None:
                    check_actions(actions, agents, agents)
                move = checked_index(f"action of {agent},", move, 2)
            moves.append(move)
        bits, paid, unsafe = self._play(tuple(moves))
        self._bits = bits
        self._rounds += 1
        self._history.append((moves, paid, unsafe))
        if self._watched:
            self.render()
        observations, rewards = {}, {}
        infos: dict[str, dict[str, Any]] = {}
        for agent, at in self._places:
            observations[agent] = bits.copy()
            rewards[agent] = paid[at]
            infos[agent] = {}
        return observations, rewards, never.copy(), never.copy(), infos

    def render(self) -> Any:
        """Return a new frame or a text, or in `human` mode show the game and return None."""
        if self.render_mode is None:
            gym.logger.warn("Nothing is rendered. Pass env_kwargs={'render_mode': 'rgb_array'}.")
            return None
        scene = GameScene(
            self.metadata["name"], self._rounds, self._summary(), self._action_names, self._history
        )
        if self.render_mode != "human":
            return draw(scene) if self.render_mode == "rgb_array" else as_text(scene)
        if _human.has_window():
            _human.show_frame(draw(scene), self.metadata["render_fps"])
        else:
            _human.show_text(as_text(scene), self.metadata["render_fps"])
        return None

    def close(self) -> None:
        if self._watched:
            _human.close_window()
