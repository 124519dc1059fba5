"""Checking a function's table against real episodes.

A function with a memory, or one that reads the environment, may answer alike whenever it is asked
out of turn, and otherwise when it really acts.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

import numpy as np

from masa_like._gym import get_wrapped, layers
from masa_like.core.randomness import SEEDS
from masa_like.errors import InvalidValueError
from masa_like.policies.base import Policy
from masa_like.policies.functions import NEEDS_A_TABLE, Function
from masa_like.wrappers.constraint import BaseConstraintEnv
from masa_like.wrappers.stack import StackView

_MOST_EPISODES, _LEAST_EPISODES, _ENOUGH_STEPS = 200, 3, 4_000
_CAUSES = "has a memory, reads the environment, or takes masks that depend on the state"


def confirm(policy: Policy, stack: StackView, steps: int) -> None:
    """Raise an error unless the probabilities that `policy` gave describe it.

    Args:
        policy: A policy that exact analysis has asked for its probabilities.
        stack: Where it acts. The environment is left as it was, also within an episode.
        steps: How far an episode goes on, which may be past the horizon.
    """
    policy.confirm()
    if not isinstance(policy, Function) or not policy.answers:
        return
    env: Any = get_wrapped(stack.env, BaseConstraintEnv)
    view, tracker, rng = stack.finite, stack.tracker, np.random.default_rng(0)
    n_actions, n_observations = view.task.model.n_actions, view.task.model._n_observations
    unvisited, masks, taken = set(policy.answers), set(), 0
    with _restored([*layers(env), tracker]):
        for episode in range(_MOST_EPISODES):
            if episode >= _LEAST_EPISODES and taken >= _ENOUGH_STEPS:
                break
            # Every third episode strays, to meet the states that the policy seldom reaches.
            straying = 0.5 * (episode % 3 == 2)
            policy.begin()
            env.reset(seed=int(rng.integers(SEEDS)))
            for _ in range(steps):
                state, memories = int(tracker.observation), tuple(tracker.memories)
                key = view.automata.number(memories) * n_observations + state
                _, row = policy.answers.get(key, (None, None))
                if row is not None:
                    policy.require_answer(view.observation(state, memories), row, _CAUSES)
                    unvisited.discard(key)
                    if policy.masks is not None:
                        masks.add(np.asarray(policy.masks()).tobytes())
                if row is None or rng.random() < straying:
                    action = rng.integers(n_actions)
                else:
                    action = row.cumsum().searchsorted(rng.random() * row.sum(), "right")
                taken += 1
                if env.step(min(int(action), n_actions - 1))[2]:
                    break
                tracker.running = True  # Also past the horizon.
    if len(masks) > 1 and unvisited:
        raise InvalidValueError(
            "The policy takes masks that depend on the state, and real episodes did not meet "
            f"every state that it can reach. {NEEDS_A_TABLE}"
        )


@contextmanager
def _restored(holders: list[Any]) -> Iterator[None]:
    """Put back each attribute. That is the whole state of a stack that has a finite model."""
    saved = [dict(vars(each)) for each in holders]
    changing = [x for each in saved for x in each.values() if isinstance(x, list | deque)]
    contents = list(map(copy, changing))
    try:
        yield
    finally:
        for holder, attributes in zip(holders, saved, strict=True):
            vars(holder).clear()
            vars(holder).update(attributes)
        for container, items in zip(changing, contents, strict=True):
            container.clear()
            container.extend(items)
