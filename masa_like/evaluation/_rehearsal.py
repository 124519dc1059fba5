"""Checking the tables of exact analysis against real episodes.

A policy, a `label_fn` or a `cost_fn` that has a memory or reads the environment may answer alike
whenever it is asked out of turn, and otherwise in an episode.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from itertools import islice

import numpy as np

from masa_like._gym import ResetResult, StepResult, layers
from masa_like.core.episode import play
from masa_like.core.randomness import SEEDS
from masa_like.envs import TabularEnv
from masa_like.errors import InvalidValueError
from masa_like.policies.base import Policy
from masa_like.policies.functions import NEEDS_A_TABLE, Function
from masa_like.policies.view import Choices
from masa_like.shields.model_watch import ModelWatch
from masa_like.stack.constraint import BaseConstraintEnv
from masa_like.stack.scan import Stack

_MOST_EPISODES, _LEAST_EPISODES, _ENOUGH_STEPS = 200, 3, 4_000
_FIRST = np.zeros(1, np.intp)
_CAUSES = "has a memory, reads the environment, or takes masks that depend on the state"


def confirm(policy: Policy, stack: Stack, steps: int) -> None:
    """Raise an error unless the finite task, and the probabilities that `policy` gave, are real.

    Args:
        policy: A policy that exact analysis has asked for its probabilities.
        stack: Where it acts. The environment is left as it was, also within an episode.
        steps: How far an episode goes on, which may be past the horizon.
    """
    policy.confirm()
    asked, watch = policy if isinstance(policy, Function) else None, ModelWatch(stack)
    answers = {} if asked is None else asked.answers
    if not answers and watch.is_fixed and isinstance(stack.env.unwrapped, TabularEnv):
        return
    env, view, judge, rng = stack.constrained, stack.view, stack.judge, np.random.default_rng(0)
    n_actions, n_observations = view.task.model.n_actions, view.task.model._n_observations
    unvisited, masks, taken = set(answers), set(), 0

    def act(_: object, step: int) -> int:
        state, memories = int(judge.observation), tuple(judge.memories)
        key = view.automata.number(memories) * n_observations + state
        _, row = answers.get(key, (None, None))
        if asked is None:
            row = policy.probabilities(Choices(view, step, np.array([state]), [memories], _FIRST))[
                0
            ]
        elif row is not None:
            asked.require_answer(view.observation(state, memories), row, _CAUSES)
            unvisited.discard(key)
            if asked.masks is not None:
                masks.add(np.asarray(asked.masks()).tobytes())
        # Every third episode strays, to meet the states that the policy seldom reaches.
        if row is None or rng.random() < 0.5 * (episode % 3 == 2):
            return int(rng.integers(n_actions))
        return min(int(row.cumsum().searchsorted(rng.random() * row.sum(), "right")), n_actions - 1)

    with _restored([*layers(env), judge]):
        for episode in range(_MOST_EPISODES):
            if episode >= _LEAST_EPISODES and taken >= _ENOUGH_STEPS:
                break
            policy.begin()
            played = play(_Watched(env, watch), act, int(rng.integers(SEEDS)))
            taken += sum(1 for _ in islice(played, steps + 1)) - 1
    if len(masks) > 1 and unvisited:
        raise InvalidValueError(
            "The policy takes masks that depend on the state, and real episodes did not meet "
            f"every state that it can reach. {NEEDS_A_TABLE}"
        )


class _Watched:
    """Compares each step with the model, and goes on past the horizon."""

    def __init__(self, env: BaseConstraintEnv, watch: ModelWatch) -> None:
        self._env, self._watch = env, watch

    def reset(self, *, seed: int | None) -> ResetResult:
        result = self._env.reset(seed=seed)
        if not self._watch.begin():
            self._watch.refuse(f"An episode began in state {self._env._judge.observation}")
        return result

    def step(self, action: int) -> StepResult:
        obs, reward, terminated, _, info = result = self._env.step(action)
        self._watch.follow(action, result)
        self._env._judge.running = True
        return obs, reward, terminated, False, info


@contextmanager
def _restored(holders: list[object]) -> Iterator[None]:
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
