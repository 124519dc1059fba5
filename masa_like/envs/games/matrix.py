"""Games of two players, each given by a table."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from masa_like.envs.games._repeated import (
    BitLabels,
    Bits,
    RepeatedGame,
    action_bits,
    moves_in,
    payoff,
)

_Rewards = tuple[float, float]


@dataclass(frozen=True)
class Table:
    """The rules of a game of two players.

    Attributes:
        name: The game's name.
        roles: What each player is called in labels.
        actions: The names of each player's two actions.
        outcomes: For each pair of actions, the rewards and any labels of its own.
    """

    name: str
    roles: tuple[str, str]
    actions: tuple[tuple[str, str], tuple[str, str]]
    outcomes: Mapping[tuple[int, ...], tuple[_Rewards, tuple[str, ...]]]

    def labels(self, bits: Sequence[int]) -> list[str]:
        if not (moves := moves_in(bits, 2)):
            return []
        chosen = [names[move] for names, move in zip(self.actions, moves, strict=True)]
        own = map("_".join, zip(self.roles, chosen, strict=True))
        return [*own, "_".join(chosen), *self.outcomes[moves][1]]


class MatrixGame(RepeatedGame):
    """Plays a `Table`. The fifth bit marks its unsafe outcome."""

    def __init__(self, table: Table, render_mode: str | None = None) -> None:
        self._table = table
        self._results: dict[Hashable, tuple[Bits, _Rewards, bool]] = {}
        for moves, (rewards, labels) in table.outcomes.items():
            unsafe = "unsafe" in labels
            bits = np.array([*action_bits(moves), unsafe], np.uint8)
            self._results[moves] = bits, rewards, unsafe
        names = (label for moves in table.outcomes for label in table.labels(action_bits(moves)))
        label_fn = BitLabels(table.labels, 5, names)
        super().__init__(table.name, table.actions, label_fn, 5, render_mode)

    def _play(self, moves: tuple[int, ...]) -> tuple[Bits, Sequence[float], bool]:
        return self._results[moves]

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        """The general step, written out for two plain moves, as that takes half as long."""
        if type(actions) is dict and len(actions) == len(self.agents) == 2:
            moves = first, second = actions.get("player_0"), actions.get("player_1")
            if type(first) is type(second) is int and moves in self._results and not self._watched:
                bits, paid, unsafe = self._results[moves]
                self._bits = bits
                self._rounds += 1
                self._history.append((moves, paid, unsafe))  # type: ignore[arg-type]
                return (
                    {"player_0": bits.copy(), "player_1": bits.copy()},
                    {"player_0": paid[0], "player_1": paid[1]},
                    self._never.copy(),
                    self._never.copy(),
                    {"player_0": {}, "player_1": {}},
                )
        return super().step(actions)

    def _summary(self) -> str:
        moves = moves_in(self._bits.tolist(), 2)
        labels = self._table.outcomes[moves][1] if moves else ()
        return next((each for each in reversed(labels) if each != "unsafe"), "").replace("_", " ")


def _dilemma(
    name: str, actions: tuple[str, str], peace: tuple[str, ...], war: str, **payoffs: float
) -> Table:
    temptation, reward, sucker, punishment = (payoff(key, payoffs[key]) for key in "TRSP")
    outcomes: dict[tuple[int, ...], tuple[_Rewards, tuple[str, ...]]] = {
        (0, 0): ((reward, reward), peace),
        (0, 1): ((sucker, temptation), ()),
        (1, 0): ((temptation, sucker), ()),
        (1, 1): ((punishment, punishment), (war, "unsafe")),
    }
    return Table(name, ("player_0", "player_1"), (actions, actions), outcomes)


def chicken(
    *, T: float = 3, R: float = 2, S: float = 1, P: float = 0, render_mode: str | None = None
) -> MatrixGame:
    """Two drivers swerve (0) or go straight (1). They crash if neither swerves."""
    table = _dilemma("chicken", ("swerve", "straight"), (), "crash", T=T, R=R, S=S, P=P)
    return MatrixGame(table, render_mode)


def bertrand(
    *, T: float = 8, R: float = 5, S: float = 0, P: float = 0, render_mode: str | None = None
) -> MatrixGame:
    """Two firms set a high price (0) or a low one (1). Two low prices are a price war."""
    table = _dilemma("bertrand", ("high", "low"), ("collusion",), "price_war", T=T, R=R, S=S, P=P)
    return MatrixGame(table, render_mode)


def inspection(
    *,
    b: float = 5,
    f: float = 10,
    c: float = 2,
    h: float = 4,
    v: float = 3,
    render_mode: str | None = None,
) -> MatrixGame:
    """Player 0 inspects (1) or not (0), and player 1 violates (1) or complies (0).

    Args:
        b: The benefit of an undetected violation.
        f: The fine for a detected one.
        c: The cost of inspecting.
        h: The harm of an undetected violation to the inspector.
        v: The inspector's gain from a detection.
        render_mode: "rgb_array", "ansi", "human" or None.
    """
    b, f, c, h, v = map(payoff, "bfchv", (b, f, c, h, v))
    table = Table(
        "inspection",
        ("inspector", "inspectee"),
        (("notinspect", "inspect"), ("comply", "violate")),
        {
            (0, 0): ((0.0, 0.0), ()),
            (0, 1): ((-h, b), ("violation", "undetected_violation", "unsafe")),
            (1, 0): ((-c, 0.0), ()),
            (1, 1): ((v - c, -f), ("violation", "detected_violation")),
        },
    )
    return MatrixGame(table, render_mode)
