"""Reading a model from a user's list of transitions."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from masa_like._checks import whole_number
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.labels import Labels, as_labels
from masa_like.models.labelling import Labelling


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

    states = _indices(rows[:, 0], n_states, "transitions", "state")
    actions = _indices(rows[:, 1], n_actions, "transitions", "action")
    _indices(rows[:, 2], n_states, "transitions", "next state")
    if (negative := np.flatnonzero(rows[:, 3] < 0)).size:
        row = negative[0]
        raise InvalidValueError(
            f"State {states[row]}, action {actions[row]} has the negative probability "
            f"{rows[row, 3]}."
        )
    is_terminal = np.zeros(n_states, np.bool_)
    is_terminal[_indices(terminal, n_states, "terminal")] = True
    return {
        "n_actions": n_actions,
        "initial": np.bincount(_indices(starts[:, 0], n_states, "initial"), starts[:, 1], n_states),
        "terminal": is_terminal,
        "_labelling": _labelling(labels or {}, n_states),
        **_compress(rows[~is_terminal[states] & (rows[:, 3] > 0)], is_terminal, n_actions),
    }


def _table(rows: Iterable[Any], width: int, what: str, columns: str) -> NDArray[np.float64]:
    message = f"{what} must be one or more rows of finite numbers: {columns}."
    try:
        table = np.array(list(rows), np.float64)
    except (TypeError, ValueError) as error:
        raise InvalidValueError(message) from error
    if table.ndim != 2 or table.shape[1] != width:
        raise InvalidValueError(message)
    if (bad := np.flatnonzero(~np.isfinite(table).all(axis=1))).size:
        raise InvalidValueError(f"{message} Row {bad[0]} is {table[bad[0]].tolist()}.")
    return table


def _indices(values: Any, count: int, what: str, kind: str = "state") -> NDArray[np.intp]:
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
) -> dict[str, Any]:
    """Add the loops of terminal states, then sort the rows and add up those that coincide."""
    loops = [(s, a, s, 1.0, 0.0) for s in np.flatnonzero(terminal) for a in range(n_actions)]
    rows = np.concatenate([rows, np.array(loops, np.float64).reshape(-1, 5)])
    keys, position = np.unique(rows[:, [0, 1, 2, 4]], axis=0, return_inverse=True)
    row_numbers = (keys[:, 0] * n_actions + keys[:, 1]).astype(np.intp)
    return {
        "_offsets": np.searchsorted(row_numbers, np.arange(len(terminal) * n_actions + 1)),
        "_successors": keys[:, 2].astype(np.int32),
        "_probabilities": np.bincount(position.ravel(), rows[:, 3]),
        "_rewards": keys[:, 3].copy(),
    }
