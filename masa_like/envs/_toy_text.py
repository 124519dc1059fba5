"""The finite model in the `P` table of FrozenLake, CliffWalking and Taxi."""

from dataclasses import replace
from typing import Any

import gymnasium as gym
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from masa_like._gym import Env, Space
from masa_like.errors import USE_EVALUATE, NoModelError
from masa_like.models import TabularMDP

TOY_TEXT = (FrozenLakeEnv, CliffWalkingEnv, TaxiEnv)


def toy_text_model(env: Env) -> TabularMDP:
    """Return the model of the table as it is now. It is not cached, as users edit `P`."""
    name = type(env).__name__
    if isinstance(env, TaxiEnv) and env.fickle_passenger:
        raise NoModelError(
            f"{name}'s fickle passenger changes destination outside the table P, so no finite "
            f"model describes it. {USE_EVALUATE}"
        )
    try:
        return _read_table(env)
    except (LookupError, TypeError, ValueError) as error:
        raise NoModelError(
            f"{name}'s P and initial_state_distrib are not a finite model of its spaces: {error}"
        ) from error


def _read_table(env: Any) -> TabularMDP:
    n_observations, n_actions = _size(env.observation_space), _size(env.action_space)
    outcomes = [
        (state, action, *outcome)
        for state in range(n_observations)
        for action in range(n_actions)
        for outcome in env.P[state][action]
        if outcome[0] != 0
    ]
    starts = {state: p for state, p in enumerate(env.initial_state_distrib) if p != 0}
    ending = {successor for _, _, _, successor, _, done in outcomes if done}
    going_on = {successor for _, _, _, successor, _, done in outcomes if not done} | set(starts)
    if outside := (ending | going_on) - set(range(n_observations)):
        raise ValueError(f"state {min(outside)} is outside the observation space.")
    # Termination belongs to the transition, so an observation may be entered both ways.
    copied = sorted(map(int, ending & going_on))
    copy_of = {observation: n_observations + number for number, observation in enumerate(copied)}
    model = TabularMDP.from_transitions(
        [
            (state, action, copy_of.get(successor, successor) if done else successor, p, reward)
            for state, action, p, successor, reward, done in outcomes
        ],
        initial=starts,
        terminal=[copy_of.get(observation, observation) for observation in ending],
        n_states=n_observations + len(copied),
        n_actions=n_actions,
    )
    return replace(model, _copy_of=tuple(copied))


def _size(space: Space) -> int:
    if not isinstance(space, gym.spaces.Discrete) or space.start != 0:
        raise TypeError(f"{space} does not count from 0.")
    return int(space.n)
