"""The sparse, immutable Markov decision process."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from masa_like.errors import InvalidValueError
from masa_like.labels import Labels
from masa_like.models.labelling import Labelling

_SUM_TOLERANCE = 1e-6  # Admits tables that were stored in single precision.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TabularMDP:
    """A finite Markov decision process with labelled states. Build one with `from_transitions`.

    Attributes:
        n_actions: The number of actions. Each is allowed in every state.
        initial: The probability of starting in each state.
        terminal: Whether entering each state ends the episode. Such a state loops to itself.
    """

    n_actions: int
    initial: NDArray[np.float64]
    terminal: NDArray[np.bool_]
    # Compressed rows: row state * n_actions + action is _offsets[row]:_offsets[row + 1] of the
    # next three, by increasing successor. A successor repeats only with a different reward.
    _offsets: NDArray[np.integer]
    _successors: NDArray[np.integer]
    _probabilities: NDArray[np.float64]
    _rewards: NDArray[np.float64]
    _labelling: Labelling
    # Where one observation is entered both with and without the episode ending, a terminal
    # copy of it follows the ordinary states. These are the observations that the copies show.
    _copy_of: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        self._check_distributions()
        self._freeze()

    @classmethod
    def from_transitions(
        cls,
        transitions: Iterable[Sequence[float]],
        *,
        initial: int | Mapping[int, float] | Iterable[Sequence[float]],
        terminal: Iterable[int] = (),
        labels: Mapping[str, Iterable[int]] | None = None,
        n_states: int | None = None,
        n_actions: int | None = None,
    ) -> "TabularMDP":
        """Build a model from a list of its transitions.

        Args:
            transitions: Rows of state, action, next state, probability and reward. Rows that
                differ only in probability add up. Terminal states need no rows.
            initial: The start state, or the probability of each start state.
            terminal: The states that end an episode.
            labels: The states that have each label.
            n_states: The number of states; by default, one more than the highest named.
            n_actions: The number of actions, likewise.

        Examples:
            >>> rows = [(0, 0, 0, 0.75, 0.0), (0, 0, 1, 0.25, 1.0)]
            >>> model = TabularMDP.from_transitions(
            ...     rows, initial=0, terminal=[1], labels={"goal": [1]}
            ... )
            >>> list(model.transitions())
            [(0, 0, 0, 0.75, 0.0), (0, 0, 1, 0.25, 1.0), (1, 0, 1, 1.0, 0.0)]
        """
        from masa_like.models._from_rows import fields_from_rows

        return cls(**fields_from_rows(transitions, initial, terminal, labels, n_states, n_actions))

    @property
    def n_states(self) -> int:
        """The number of states."""
        return len(self.initial)

    @property
    def label_names(self) -> Labels:
        """Every label that the model knows."""
        return self._labelling.names

    def labels_of(self, state: int) -> Labels:
        """Return the labels of a state."""
        if not isinstance(state, int | np.integer) or not 0 <= state < self.n_states:
            raise InvalidValueError(f"The states are 0 to {self.n_states - 1}, not {state!r}.")
        return self._labelling(state)

    def transitions(self) -> Iterator[tuple[int, int, int, float, float]]:
        """Yield state, action, next state, probability and reward, in increasing order."""
        for row in range(self.n_states * self.n_actions):
            state, action = divmod(row, self.n_actions)
            for successor, probability, reward in self._outcomes(row):
                yield state, action, successor, probability, reward

    @property
    def _n_observations(self) -> int:
        return self.n_states - len(self._copy_of)

    @property
    def _observations(self) -> NDArray[np.intp]:
        """The observation that each state shows."""
        copies = np.array(self._copy_of, np.intp)
        return np.concatenate([np.arange(self._n_observations), copies])

    def _outcomes(self, row: int) -> list[tuple[int, float, float]]:
        span = slice(self._offsets[row], self._offsets[row + 1])
        columns = (self._successors, self._probabilities, self._rewards)
        return list(zip(*(column[span].tolist() for column in columns), strict=True))

    def _check_distributions(self) -> None:
        if (self.initial < 0).any() or not abs(self.initial.sum() - 1) <= _SUM_TOLERANCE:
            raise InvalidValueError(
                "The start probabilities must be at least 0 and sum to 1, "
                f"but they sum to {self.initial.sum():.9g}."
            )
        if (ended := np.flatnonzero(self.terminal & (self.initial > 0))).size:
            raise InvalidValueError(f"State {ended[0]} is both a start and terminal.")
        filled = np.diff(self._offsets) > 0
        sums = np.zeros(len(filled))
        if filled.any():
            sums[filled] = np.add.reduceat(self._probabilities, self._offsets[:-1][filled])
        error = np.abs(sums - 1)
        if (wrong := np.flatnonzero(~(error <= _SUM_TOLERANCE))).size:
            state, action = divmod(int(wrong[0]), self.n_actions)
            raise InvalidValueError(
                f"The probabilities of state {state}, action {action} sum to "
                f"{sums[wrong[0]]:.9g}, not 1."
            )
        # Mass that leaks from a row would be missing from a computed risk.
        if error.max() > 1e-14:
            scaled = self._probabilities / np.repeat(sums, np.diff(self._offsets))
            object.__setattr__(self, "_probabilities", scaled)
        object.__setattr__(self, "initial", self.initial / self.initial.sum())

    def _freeze(self) -> None:
        for field in fields(self):
            if isinstance(value := getattr(self, field.name), np.ndarray):
                value.flags.writeable = False

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._freeze()

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self

    def __repr__(self) -> str:
        return (
            f"<TabularMDP: {self.n_states} states, {self.n_actions} actions, "
            f"{len(self._successors)} transitions>"
        )
