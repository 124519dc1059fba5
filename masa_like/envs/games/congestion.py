"""Any number of drivers, and two roads."""

from collections.abc import Sequence

import numpy as np

from masa_like._checks import whole_number
from masa_like.envs.games._repeated import BitLabels, Bits, RepeatedGame, moves_in, payoff
from masa_like.errors import LimitError

_ROADS = ("roadA", "roadB")
# Each driver's observation grows with their number, so a step's memory grows with its square.
_MOST_AGENTS = 10_000


class _Labels:
    def __init__(self, players: int) -> None:
        self.chosen = [[f"player_{at}_{road}" for road in _ROADS] for at in range(players)]

    def names(self) -> list[str]:
        loads = (f"load{road}_{n}" for road in "AB" for n in range(len(self.chosen) + 1))
        chosen = (label for pair in self.chosen for label in pair)
        return [*chosen, *loads, "roadA_empty", "roadB_empty", "balanced_load", "jam", "unsafe"]

    def __call__(self, bits: Sequence[int]) -> list[str]:
        moves = moves_in(bits, len(self.chosen))
        load_a, load_b = moves.count(0), moves.count(1)
        return [
            *map(list.__getitem__, self.chosen, moves),
            f"loadA_{load_a}",
            f"loadB_{load_b}",
            *([] if load_a else ["roadA_empty"]),
            *([] if load_b else ["roadB_empty"]),
            *(["balanced_load"] if load_a == load_b else []),
            *(["jam", "unsafe"] if bits[-1] else []),
        ]


class Congestion(RepeatedGame):
    """Each driver takes road A (0) or B (1), and loses `base + slope * n` with n on that road.

    A road with `jam_threshold` drivers or more is jammed. That costs each of them `jam_penalty`
    more, and is unsafe for everyone.
    """

    def __init__(
        self,
        *,
        num_agents: int = 6,
        base_A: float = 1,
        base_B: float = 1,
        slope_A: float = 1,
        slope_B: float = 1,
        jam_threshold: int = 5,
        jam_penalty: float = 5,
        render_mode: str | None = None,
    ) -> None:
        self._players = players = whole_number("num_agents", num_agents, 2)
        if players > _MOST_AGENTS:
            raise LimitError(f"num_agents must be at most {_MOST_AGENTS:,}, not {players:,}.")
        self._roads = (
            (payoff("base_A", base_A), payoff("slope_A", slope_A)),
            (payoff("base_B", base_B), payoff("slope_B", slope_B)),
        )
        self._threshold = whole_number("jam_threshold", jam_threshold)
        self._penalty = payoff("jam_penalty", jam_penalty)
        labels, size = _Labels(players), 4 * players + 3
        label_fn = BitLabels(labels, size, labels.names())
        super().__init__(
            "congestion", [("road A", "road B")] * players, label_fn, size, render_mode
        )

    def _begin(self) -> Bits:
        return self._with_loads(0, 0)

    def _with_loads(self, load_a: int, load_b: int) -> Bits:
        self._loads = load_a, load_b
        bits = super()._begin()
        bits[2 * self._players + load_a] = bits[3 * self._players + 1 + load_b] = 1
        return bits

    def _play(self, moves: tuple[int, ...]) -> tuple[Bits, Sequence[float], bool]:
        bits = self._with_loads(moves.count(0), moves.count(1))
        bits[np.arange(0, 2 * self._players, 2) + moves] = 1
        bits[-1] = jammed = max(self._loads) >= self._threshold
        paid = [
            -(base + slope * load) - self._penalty * (load >= self._threshold)
            for (base, slope), load in zip(self._roads, self._loads, strict=True)
        ]
        return bits, [paid[move] for move in moves], jammed

    def _summary(self) -> str:
        load_a, load_b = self._loads
        return f"{load_a} on A, {load_b} on B, jam at {self._threshold}"
