"""Two players, and a pot that pays both."""

import math
from collections.abc import Sequence

import numpy as np

from masa_like._checks import probability, real_number
from masa_like.envs.games._repeated import BitLabels, Bits, RepeatedGame, action_bits, moves_in
from masa_like.errors import InvalidValueError, LimitError

_ACTIONS = ("contribute", "withhold")
_BY_WITHHOLDERS = (["both_contribute"], ["mixed_contributions"], ["both_withhold", "unsafe"])
_NAMES = (
    *(f"player_{at}_{action}" for at in (0, 1) for action in _ACTIONS),
    *(label for labels in _BY_WITHHOLDERS for label in labels),
    *("pot_empty", "pot_positive", "pot_nonempty"),
)
_MOST_LEVELS = 2**52  # Floats count no further.


def _labels(bits: Sequence[int]) -> list[str]:
    labels = ["pot_positive", "pot_nonempty"] if any(bits[4:]) else ["pot_empty"]
    if moves := moves_in(bits, 2):
        labels += [f"player_{at}_{_ACTIONS[move]}" for at, move in enumerate(moves)]
        labels += _BY_WITHHOLDERS[sum(moves)]
    return labels


class PublicGoods(RepeatedGame):
    """Each player contributes (0) or withholds (1). It is unsafe for both to withhold.

    Args:
        contribution_cost: What a contributor pays.
        alpha: The pot grows by this many times each contribution.
        payout_rate: The share of the pot that is paid out each round, half to each player.
        decay: The share of the rest that is lost.
        initial_pot: The pot at the start.
        pot_cap: The greatest pot.
        pot_step: The pot is rounded to a multiple of this, halves upward.
        render_mode: "rgb_array", "ansi", "human" or None.
    """

    def __init__(
        self,
        *,
        contribution_cost: float = 10,
        alpha: float = 1.5,
        payout_rate: float = 0.3,
        decay: float = 0,
        initial_pot: float = 0,
        pot_cap: float = 500,
        pot_step: float = 1,
        render_mode: str | None = None,
    ) -> None:
        self._price = real_number("contribution_cost", contribution_cost)
        self._alpha = real_number("alpha", alpha)
        self._rate = probability("payout_rate", payout_rate)
        self._decay = probability("decay", decay)
        self._initial = real_number("initial_pot", initial_pot)
        self._cap = real_number("pot_cap", pot_cap)
        self._step = real_number("pot_step", pot_step)
        if not self._step:
            raise InvalidValueError("pot_step must be above 0.")
        if self._cap / self._step >= _MOST_LEVELS:
            raise LimitError("pot_cap / pot_step must be below 2**52. Raise pot_step.")
        self._top = max(1, math.floor(self._cap / self._step))
        size = 4 + self._top.bit_length()
        label_fn = BitLabels(_labels, size, _NAMES)
        super().__init__("public_goods", [_ACTIONS] * 2, label_fn, size, render_mode)

    def _begin(self) -> Bits:
        return self._with_pot([0] * 4, self._initial)

    def _with_pot(self, first_bits: list[int], pot: float) -> Bits:
        level = min(math.floor(min(pot, self._cap) / self._step + 0.5), self._top)
        self._pot = level * self._step
        digits = (level >> place & 1 for place in range(self._top.bit_length()))
        return np.array([*first_bits, *digits], np.uint8)

    def _play(self, moves: tuple[int, ...]) -> tuple[Bits, Sequence[float], bool]:
        payout, contributors = self._rate * self._pot, moves.count(0)
        rewards = [payout / 2 - (0.0 if move else self._price) for move in moves]
        pot = (self._pot - payout) * (1 - self._decay) + self._alpha * self._price * contributors
        return self._with_pot(action_bits(moves), pot), rewards, not contributors

    def _summary(self) -> str:
        return f"pot {self._pot:g} of {self._cap:g}"
