"""The checks that sampled steps agree with the finite model, or with those of many copies."""

import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np
from scipy.special import rel_entr

from masa_like._arrays import Floats, batch_of_one, mapped
from masa_like._gym import Env, Observation
from masa_like.batch.arrays import require_apart, require_own_draws
from masa_like.envs.model_of import model_of
from masa_like.errors import NoModelError
from masa_like.models import TabularMDP
from masa_like.testing._results import Flaw, Skip
from masa_like.testing._subject import Subject

_FALSE_ALARM = 1e-9
_STEP_FACTOR = 20  # Frequencies need more samples than the other checks, and these steps are cheap.
_COPIES = 33  # Unlike the length of any likely axis.
_RESET = (-1, -1)

_Outcome = tuple[int, float, bool]  # The observation, the reward and the termination.
_Tallies = dict[tuple[int, int], Counter[_Outcome]]  # By state and action, or `_RESET`.


def model(subject: Subject) -> str:
    env = subject.make().unwrapped
    # An inherited model is sampled too, though analysis distrusts it under an overridden step.
    mdp = getattr(env, "model", None)
    if not isinstance(mdp, TabularMDP):
        try:
            mdp = model_of(env)
        except NoModelError as error:
            raise Skip("it has no finite model") from error
    sizes = [getattr(space, "n", None) for space in (env.observation_space, env.action_space)]
    if sizes != [mdp._n_observations, mdp.n_actions]:
        raise Flaw(f"{mdp} does not fit {env.observation_space} and {env.action_space}.")
    tallies = _sample(subject, env)
    _compare(tallies, mdp)
    return f"{subject.steps * _STEP_FACTOR} steps agree, from {len(tallies) - 1} state-action pairs"


def arrays(subject: Subject) -> str:
    env: Any = subject.make().unwrapped
    visited = [env.states for _ in subject.run(env, _COPIES)][:_COPIES]
    env.action_space.seed(subject.seed)
    actions = [batch_of_one(env.action_space.sample()) for _ in visited]
    try:
        require_own_draws(env)
        batches = (mapped(lambda *each: np.concatenate(each), *x) for x in (visited, actions))
        require_apart(env, _COPIES, *batches)
    except NoModelError as error:
        raise Flaw(str(error)) from error
    return f"each of {_COPIES} copies is independent of the others"


def _outcome(observation: Observation, reward: float, terminated: object) -> _Outcome:
    return int(observation), round(float(np.float32(reward)), 6), bool(terminated)


def _sample(subject: Subject, env: Env) -> _Tallies:
    tallies: _Tallies = defaultdict(Counter)
    state = -1
    for step in subject.run(env, subject.steps * _STEP_FACTOR):
        origin = _RESET if step.action is None else (state, int(step.action))
        tallies[origin][_outcome(step.obs, step.reward, step.terminated)] += 1
        state = int(step.obs)
    tallies[_RESET].update(_outcome(env.reset()[0], 0, False) for _ in range(subject.steps))
    return tallies


def _compare(tallies: _Tallies, mdp: TabularMDP) -> None:
    """Test each outcome's frequency, and those of all outcomes with one probability together.

    Pooling finds a wrong slip in a model so large that no single state is visited often.
    """
    shown = mdp._observations
    # What is counted, the trials, the count, and the count that the model expects.
    tests: list[tuple[object, ...]] = []
    pools: dict[float, Floats] = defaultdict(lambda: np.zeros(3))
    for origin, counts in tallies.items():
        if origin == _RESET:
            where = "reset"
            outcomes = [(int(s), float(mdp.initial[s]), 0.0) for s in np.flatnonzero(mdp.initial)]
        else:
            where = f"state {origin[0]}, action {origin[1]}"
            outcomes = mdp._outcomes(origin[0] * mdp.n_actions + origin[1])
        chances: dict[_Outcome, float] = defaultdict(float)
        for successor, chance, reward in outcomes:
            chances[_outcome(shown[successor], reward, mdp.terminal[successor])] += chance
        for outcome in counts.keys() - chances.keys():
            raise Flaw(f"{_described(where, outcome)} occurred, which the model rules out.")
        tries = counts.total()
        for outcome, chance in chances.items():
            tests.append((_described(where, outcome), tries, counts[outcome], tries * chance))
            pools[round(chance, 6)] += (0, counts[outcome], tries * chance)
        for chance in {round(chance, 6) for chance in chances.values()}:
            pools[chance][0] += tries
    tests += [(f"Outcomes of probability {p:g}", *pool) for p, pool in pools.items()]

    # Chernoff's bound on a sum of trials: the chance of such a count is at most exp(-surprise).
    trials, count, mean = np.array([test[1:] for test in tests], np.float64).T
    surprise = rel_entr(count, mean) + rel_entr(trials - count, np.maximum(trials - mean, 0))
    worst = int(surprise.argmax())
    if surprise[worst] > math.log(2 * len(tests) / _FALSE_ALARM):
        raise Flaw(
            f"{tests[worst][0]} occurred in {count[worst]:.0f} of {trials[worst]:.0f} tries, "
            f"where the model expects {mean[worst]:.1f}."
        )


def _described(where: str, outcome: _Outcome) -> str:
    observation, reward, terminated = outcome
    return f"After {where}, state {observation} with reward {reward:g} and {terminated=}"
