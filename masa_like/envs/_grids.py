"""A grid world as data, the finite model that follows from it, and its environment."""

from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType
from typing import ClassVar
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from masa_like._checks import probability
from masa_like.envs._board import Board, Piece
from masa_like.envs._map_env import MapEnv
from masa_like.models import TabularMDP
from masa_like.models.from_outcomes import from_outcomes
from masa_like.models.labelling import Labelling

WALL, START = "wall", "start"
LEGEND: MappingProxyType[str, str | None] = MappingProxyType(
    {
        ".": None,
        "#": WALL,
        "S": START,
        "T": "goal",
        "L": "lava",
        "X": "bomb",
        "M": "medic",
        "g": "green",
        "y": "yellow",
        "r": "red",
        "b": "blue",
        "p": "pink",
        "u": "purple",
    }
)
MOVES = ((0, -1), (0, 1), (1, 0), (-1, 0), (0, 0))
"""The change of row and column under each action: left, right, down, up and stay."""

# Environments with equal rules share one model, which is freed with the last of them.
_MODELS: "WeakValueDictionary[GridRules, TabularMDP]" = WeakValueDictionary()


@dataclass(frozen=True)
class GridRules:
    """All that tells one grid world from another. Cells are named by their characters.

    Attributes:
        rows: The map.
        slip: The chance that one of the other four actions is carried out instead.
        rewards: What entering each kind of cell pays.
        terminal: The cells that end an episode.
        steady: The cells on which no action slips.
        restarting: The cells from which the next step leads to a start.
        targets: If any, the state also holds one of these, drawn at each start. Only cells of
            that kind then pay.
        legend: The label of each character, or "wall", or None for floor.
        also_known: Labels that a constraint may name, though no cell has them.
    """

    rows: tuple[str, ...]
    slip: float
    rewards: tuple[tuple[str, float], ...] = (("T", 1.0),)
    terminal: str = ""
    steady: str = ""
    restarting: str = ""
    targets: str = ""
    legend: tuple[tuple[str, str | None], ...] = tuple(LEGEND.items())
    also_known: frozenset[str] = frozenset()

    @cached_property
    def labelling(self) -> Labelling:
        """The labels of each state."""
        labels = {
            character: frozenset(() if meaning is None or meaning == WALL else [meaning])
            for character, meaning in self.legend
        }
        return Labelling(map(labels.__getitem__, self._cells), self.also_known)

    def states_on(self, characters: str) -> list[int]:
        return np.flatnonzero(self._on(characters)).tolist()

    def model(self) -> TabularMDP:
        model = _MODELS.get(self)
        if model is None:
            model = _MODELS[self] = self._build()
        return model

    @property
    def _cells(self) -> str:
        """The character under each state: the whole map, once for each target."""
        return "".join(self.rows) * max(len(self.targets), 1)

    def _on(self, characters: str) -> NDArray[np.bool_]:
        codes = np.frombuffer(self._cells.encode("utf-32-le", "surrogatepass"), "<u4")
        return np.isin(codes, [ord(character) for character in characters])

    def _meaning(self, wanted: str) -> NDArray[np.bool_]:
        return self._on("".join(char for char, meaning in self.legend if meaning == wanted))

    def _build(self) -> TabularMDP:
        starts, intended = self._meaning(START), np.eye(len(MOVES))
        slipping = np.where(intended, 1 - self.slip, self.slip / (len(MOVES) - 1))
        successors = self._landings()
        probabilities = np.broadcast_to(slipping, (len(starts), *slipping.shape))
        if self.steady:
            probabilities = np.where(self._on(self.steady)[:, None, None], intended, slipping)
        if self.restarting:
            # One more slot for each start, which only the restarting cells use.
            restarts, count = self._on(self.restarting)[:, None, None], int(starts.sum())
            to_starts = np.broadcast_to(restarts / count, (len(starts), len(MOVES), count))
            probabilities = np.concatenate([probabilities * ~restarts, to_starts], axis=2)
            successors = np.hstack([successors, np.tile(np.flatnonzero(starts), (len(starts), 1))])
        return from_outcomes(
            successors[:, None],
            probabilities,
            starts=starts,
            terminal=self._on(self.terminal),
            labelling=self.labelling,
            entry_rewards=self._entry_rewards(),
        )

    def _landings(self) -> NDArray[np.integer]:
        """Return the state that each move leads to from each state."""
        height, width = len(self.rows), len(self.rows[0])
        walls = self._meaning(WALL).reshape(-1, height, width)
        states = np.arange(walls.size, dtype=np.int32).reshape(walls.shape)
        fenced = np.pad(walls, ((0, 0), (1, 1), (1, 1)), constant_values=True)
        landings = []
        for down, right in MOVES:
            blocked = fenced[:, 1 + down : 1 + down + height, 1 + right : 1 + right + width]
            landings.append(np.where(blocked, states, states + down * width + right).ravel())
        return np.stack(landings, axis=1)

    def _entry_rewards(self) -> NDArray[np.float64]:
        rewards = np.zeros(len(self._cells))
        for character, reward in self.rewards:
            rewards[self._on(character)] = reward
        for number, target in enumerate(self.targets):
            missed = ~self._on(target).reshape(len(self.targets), -1)[number]
            rewards.reshape(len(self.targets), -1)[number, missed] = 0.0
        return rewards


class GridEnv(MapEnv):
    """Samples the model of some `GridRules`."""

    def __init__(self, rules: GridRules, render_mode: str | None, render_window_size: int) -> None:
        super().__init__(rules.model(), render_mode, render_window_size)
        cells = "".join(rules.rows)
        self._board = Board(rules.rows, tuple(kind for kind in rules.legend if kind[0] in cells))
        self._targets = rules.targets

    def _pieces(self) -> list[Piece]:
        height, width = self._board.shape
        target, cell = divmod(self._state, height * width)
        agent = Piece(*divmod(cell, width), "agent", "@")
        if not self._targets:
            return [agent]
        marks = [
            Piece(row, column, "target", "*")
            for row, line in enumerate(self._board.rows)
            for column, character in enumerate(line)
            if character == self._targets[target]
        ]
        return [*marks, agent]


class GridBenchmark(GridEnv):
    """A grid world whose subclass gives the rules.

    Args:
        render_mode: "rgb_array", "ansi", "human" or None.
        render_window_size: The longer side of a frame, in pixels.
        slip_prob: The chance that another action is carried out. None is the published value.
    """

    _published: ClassVar[GridRules]

    def __init__(
        self,
        render_mode: str | None = None,
        render_window_size: int = 512,
        slip_prob: float | None = None,
    ) -> None:
        rules = self._published
        if slip_prob is not None:
            rules = replace(rules, slip=probability("slip_prob", slip_prob))
        super().__init__(rules, render_mode, render_window_size)
