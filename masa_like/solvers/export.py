"""Writing a model in DRN, the explicit format of the Storm model checker."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from masa_like._arrays import Array
from masa_like._files import StrPath, atomic_path
from masa_like.errors import InvalidValueError
from masa_like.models import TabularMDP
from masa_like.solvers.matrix import transition_matrix

_HEADER = """\
// masa_like.drn version 1
@type: MDP
@value_type: double
@parameters

@reward_models
reward start
@nr_states
{states}
@nr_choices
{choices}
@model
"""
_STATES_PER_WRITE = 10_000


def write_model(model: TabularMDP, path: StrPath) -> None:
    """Write `model` to `path`, keeping its state and action numbers.

    Storm knows a set of start states and no distribution, and an extra state to draw the start
    would shift every step bound. So each start state is labelled `init`, and its probability is
    its value in the reward model `start`. The reward model `reward` holds each action's
    expected reward.
    """
    for label in sorted(model.label_names):
        if label == "init" or '"' in label or not label.isprintable() or not label.strip():
            raise InvalidValueError(
                f"The label {label!r} cannot be exported: Storm keeps 'init' for the start "
                "states, and reads no blank label, double quote or control character. Rename it."
            )
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        file.write(_HEADER.format(states=model.n_states, choices=model.n_states * model.n_actions))
        file.writelines(_blocks(model))


def _blocks(model: TabularMDP) -> Iterator[str]:
    """Yield the text of the states, some thousands at a time."""
    matrix, n_actions = transition_matrix(model), model.n_actions
    rewards = np.add.reduceat(model._probabilities * model._rewards, model._offsets[:-1])
    states = _state_lines(model)
    actions = _texts("\taction {} ", np.arange(n_actions))
    successors = _texts("\t\t{} : ", np.arange(model.n_states))
    for first in range(0, model.n_states, _STATES_PER_WRITE):
        block = slice(first, first + _STATES_PER_WRITE)
        rows = slice(block.start * n_actions, block.stop * n_actions)
        headings = actions + _texts("[{!r}, 0]\n", rewards[rows]).reshape(-1, n_actions)
        headings[:, 0] = states[block] + headings[:, 0]
        part = matrix[first * n_actions : first * n_actions + headings.size]
        pieces = np.column_stack([successors[part.indices], _texts("{!r}\n", part.data)])
        starts = part.indptr[:-1]
        pieces[starts, 0] = headings.ravel() + pieces[starts, 0]
        yield "".join(pieces.ravel().tolist())


def _state_lines(model: TabularMDP) -> NDArray[np.object_]:
    labelling = model._labelling
    letters = ["".join(f' "{label}"' for label in sorted(letter)) for letter in labelling.letters]
    starts = zip(model.initial.tolist(), labelling.letter_of.tolist(), strict=True)
    lines = [
        f"state {state} {f'[0, {chance!r}] init' if chance else '[0, 0]'}{letters[letter]}\n"
        for state, (chance, letter) in enumerate(starts)
    ]
    return np.array(lines, object)


def _texts(template: str, numbers: Array) -> NDArray[np.object_]:
    """Put each number in the template. Models repeat few numbers, so each is formatted once."""
    distinct = np.unique(numbers)
    texts = np.array([template.format(number) for number in distinct.tolist()], object)
    return texts[np.searchsorted(distinct, numbers)]
