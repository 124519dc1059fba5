"""Reading a model from a user's list of transitions."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from masa_like._arrays import Array
from masa_like._checks import whole_number
from masa_like.errors import InvalidTypeError, InvalidValueError, LimitError
from masa_like.labels import Labels, as_labels
from masa_like.models.labelling import Labelling

# Terminal states need no rows, so a few rows can ask for a huge table. Each pair of a terminal
# state and an action takes about 30 bytes.
MOST_LOOPS = 20_000_000
_MOST_NUMBERS = 2**31 - 1  # Successors are stored in 32 bits.


def fields_from_rows(
    transitions: Iterable[Sequence[float]],
    initial: int | Mapping[int, float] | Iterable[Sequence[float]],
    terminal: Iterable[int],
    labels: Mapping[str, Iterable[int]] | None,
    n_states: int | None,
    n_actions: int | None,
) -> dict[str, Any]:
    """Check the arguments of `TabularMDP.from_transitions`, and return the model's fields."""
    rows = _table(transitions, 5, "transitions", "state, action, next state, probability, reward")
    if isinstance(initial, int | Integral):
        initial = {int(initial): 1.0}
    pairs = initial.items() if isinstance(initial, Mapping) else initial
    starts = _table(pairs, 2, "initial", "state, probability")
    if n_states is None:
        n_states = int(rows[:, [0, 2]].max()) + 1
    if n_actions is None:
        n_actions = int(rows[:, 1].max()) + 1
    n_states, n_actions = whole_number("n_states", n_states), whole_number("n_actions", n_actions)
    for what, count in (("states", n_states), ("actions", n_actions)):
        if count > _MOST_NUMBERS:
            raise LimitError(
                f"The model has {count:,} {what}, past the limit of {_MOST_NUMBERS:,}. "
                f"Number the {what} from 0, without gaps."
            )

    states = _indices(rows[:, 0], n_states, "transitions", "state")
    actions = _indices(rows[:, 1], n_actions, "transitions", "action")
    _indices(rows[:, 2], n_states, "transitions", "next state")
    if (negative := np.flatnonzero(rows[:, 3] < 0)).size:
        row = negative[0]
        raise InvalidValueError(
            f"State {states[row]}, action {actions[row]} has the negative probability "
            f"{rows[row, 3]}."
        )
    ended = np.unique(_indices(terminal, n_states, "terminal"))
    rows = rows[~np.isin(states, ended) & (rows[:, 3] > 0)]
    _check_counts(rows, ended, n_states, n_actions)
    is_terminal = np.zeros(n_states, np.bool_)
    is_terminal[ended] = True
    return {
        "n_actions": n_actions,
        "initial": np.bincount(_indices(starts[:, 0], n_states, "initial"), starts[:, 1], n_states),
        "terminal": is_terminal,
        "_labelling": _labelling(labels or {}, n_states),
        **_compress(rows, is_terminal, n_actions),
    }


def _table(rows: Iterable[object], width: int, what: str, columns: str) -> NDArray[np.float64]:
    message = f"{what} must be one or more rows of finite numbers: {columns}."
    try:
        table = np.array(rows if isinstance(rows, np.ndarray) else list(rows), np.float64)
    except (OverflowError, TypeError, ValueError) as error:
        raise InvalidValueError(message) from error
    if table.ndim != 2 or table.shape[1] != width or not len(table):
        raise InvalidValueError(message)
    if (bad := np.flatnonzero(~np.isfinite(table).all(axis=1))).size:
        raise InvalidValueError(f"{message} Row {bad[0]} is {table[bad[0]].tolist()}.")
    return table


def _indices(values: Any, count: int, what: str, kind: str = "state") -> NDArray[np.intp]:
    if isinstance(values, range) and values[MOST_LOOPS:]:
        raise LimitError(f"{what} is {values}, past the limit of {MOST_LOOPS:,} {kind}s.")
    is_listable = isinstance(values, Iterable) and not isinstance(values, np.ndarray)
    numbers = np.asarray(list(values) if is_listable else values)
    # A mask of booleans would be read as the states 0 and 1.
    if numbers.ndim != 1 or numbers.dtype.kind not in "iuf":
        raise InvalidTypeError(f"{what} must list {kind} numbers, not {values!r}.")
    if (bad := numbers[(numbers < 0) | (numbers >= count) | (numbers % 1 != 0)]).size:
        raise InvalidValueError(
            f"{what} names {kind} {bad[0]:g}, but these are the whole numbers 0 to {count - 1}."
        )
    return numbers.astype(np.intp)


def _check_counts(
    rows: NDArray[np.float64], ended: NDArray[np.intp], n_states: int, n_actions: int
) -> None:
    """Refuse counts that the rows cannot fill, before any array of that size is made."""
    if (n_states - len(ended)) * n_actions > len(rows):
        states, actions = rows[:, :2].astype(np.intp).T
        pairs = np.unique(states * n_actions + actions)
        named, counts = np.unique(pairs // n_actions, return_counts=True)
        state = _first_gap(np.union1d(named[counts == n_actions], ended))
        action = _first_gap(np.unique(actions[states == state]))
        raise InvalidValueError(
            f"The probabilities of state {state}, action {action} sum to 0, not 1. Each of the "
            f"{n_states:,} states needs rows for each of the {n_actions:,} actions, unless it is "
            "terminal. Number both from 0, without gaps."
        )
    if len(ended) * n_actions > MOST_LOOPS:
        raise LimitError(
            f"The model has {len(ended):,} terminal states and {n_actions:,} actions, and the "
            f"limit on their product is {MOST_LOOPS:,}. Merge terminal states that have the same "
            "labels."
        )


def _first_gap(increasing: NDArray[np.integer]) -> int:
    """Return the least whole number that is missing."""
    return int(np.count_nonzero(increasing == np.arange(len(increasing))))


def _labelling(labels: Mapping[str, Iterable[int]], n_states: int) -> Labelling:
    if not isinstance(labels, Mapping):
        raise InvalidTypeError("labels must map each label to its states, as {'lava': [3, 4]}.")
    names = as_labels(list(labels), "labels, which maps each label to its states,")
    table: list[Labels] = [frozenset()] * n_states
    for label, states in labels.items():
        for state in _indices(states, n_states, f"The label {label!r}").tolist():
            table[state] |= {label}
    return Labelling(table, names)


def _compress(
    rows: NDArray[np.float64], terminal: NDArray[np.bool_], n_actions: int
) -> dict[str, object]:
    """Sort the rows and add up those that coincide, then add the loops of terminal states."""
    choices = rows[:, 0].astype(np.intp) * n_actions + rows[:, 1].astype(np.intp)
    order = np.lexsort((rows[:, 4], rows[:, 2], choices))
    choices, (successors, chances, rewards) = choices[order], rows[order, 2:].T
    first = np.ones(len(rows), np.bool_)
    first[1:] = np.any([key[1:] != key[:-1] for key in (choices, successors, rewards)], axis=0)
    looping = terminal.repeat(n_actions)
    lengths = np.bincount(choices[first], minlength=len(looping)) + looping
    is_loop = looping.repeat(lengths)

    def column(given: object, of_loops: object, dtype: type) -> Array:
        values: Array = np.empty(len(is_loop), dtype)
        values[~is_loop], values[is_loop] = given, of_loops
        return values

    loops = np.flatnonzero(terminal).astype(np.int32).repeat(n_actions)
    return {
        "_offsets": np.append(0, lengths.cumsum()),
        "_successors": column(successors[first], loops, np.int32),
        "_probabilities": column(np.bincount(first.cumsum() - 1, chances), 1.0, np.float64),
        "_rewards": column(rewards[first], 0.0, np.float64),
    }
