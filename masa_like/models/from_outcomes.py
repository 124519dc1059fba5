"""Building a model from arrays, where every action has the same few slots for its outcomes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from masa_like.models._mdp import TabularMDP
from masa_like.models.labelling import Labelling


def from_outcomes(
    successors: NDArray[np.integer],
    probabilities: NDArray[np.float64],
    *,
    starts: NDArray[np.bool_],
    terminal: NDArray[np.bool_],
    labelling: Labelling,
    entry_rewards: NDArray[np.float64],
    action_rewards: Sequence[float] = (0.0,),
) -> TabularMDP:
    """Return the model, in time and memory linear in the number of slots.

    Args:
        successors: By state, action and slot. An action axis of length 1 serves every action.
        probabilities: By state, action and slot. Slots with one successor add up.
        starts: The states among which an episode's first is drawn uniformly.
        terminal: The states that end an episode. Their slots are ignored.
        labelling: The labels of each state.
        entry_rewards: What entering each state pays.
        action_rewards: What each action pays besides.
    """
    order = np.argsort(successors, axis=2, kind="stable")
    successors = np.take_along_axis(successors, order, axis=2).astype(np.int32)
    probabilities = np.take_along_axis(probabilities, order, axis=2)
    for slot in range(1, successors.shape[2]):
        repeated = successors[..., slot] == successors[..., slot - 1]
        carried = probabilities[..., slot - 1] * repeated
        probabilities[..., slot] += carried
        probabilities[..., slot - 1] -= carried
    rewards = entry_rewards[successors] + np.array(action_rewards)[:, None]

    successors[terminal, :, 0] = np.flatnonzero(terminal)[:, None]
    probabilities[terminal] = np.eye(successors.shape[2])[0]
    rewards[terminal] = 0.0

    possible = probabilities > 0.0
    probabilities = probabilities[possible]
    return TabularMDP(
        n_actions=possible.shape[1],
        initial=starts / starts.sum(),
        terminal=terminal,
        _offsets=np.concatenate([[0], possible.sum(axis=2).cumsum()]),
        _successors=np.broadcast_to(successors, possible.shape)[possible],
        _probabilities=probabilities,
        _rewards=np.broadcast_to(rewards, possible.shape)[possible],
        _labelling=labelling,
    )
