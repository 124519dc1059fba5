"""Episodes that step the real stack, one at a time."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from threading import RLock
from typing import Any

import gymnasium as gym
import numpy as np

from masa_like._arrays import Floats
from masa_like.constraints.named import JointConstraint
from masa_like.errors import InvalidValueError
from masa_like.evaluation._cautions import left_open
from masa_like.evaluation._planned import PlannedPolicy
from masa_like.evaluation._policies import (
    Function,
    Policy,
    Table,
    action_probabilities,
    is_distribution,
)
from masa_like.evaluation._sample import Sample, episode_table, suffixes
from masa_like.wrappers._randomness import Generators
from masa_like.wrappers._task import constraint_layer
from masa_like.wrappers.base import Env, layers

_Actor = Callable[[Any, int], Any]

# Global generators are reseeded for each chunk, so two threads must not run chunks at once.
_GLOBAL_GENERATORS = RLock()
_DIVERGED = "A run that has diverged cannot be judged: no threshold on NaN ever gives a label."


class SteppedEpisodes:
    """Runs chunks of episodes. A chunk's result depends on its seeds alone."""

    def __init__(self, env: Env, policy: Policy) -> None:
        self._env, self._policy = env, policy

    @staticmethod
    def chunk_size(episodes: int) -> int:
        return min(max(episodes // 64, 1), 256)

    def run(self, seeds: np.random.SeedSequence, count: int) -> Generator[Sample, None, None]:
        """Yield the episodes as they finish."""
        for_resets, for_actions, for_others = seeds.spawn(3)
        actor = self._actor(np.random.default_rng(for_actions))
        # Seeds stay below 2**48, as spreadsheets and JSON readers round larger integers.
        reset_seeds = np.random.default_rng(for_resets).integers(2**48, size=count).tolist()
        drawer = self._policy.policy if isinstance(self._policy, Function) else None
        with _GLOBAL_GENERATORS, Generators(drawer).seeded(for_others), _frozen(self._env):
            for seed in reset_seeds:
                yield self._episode(actor, seed)

    def _episode(self, actor: _Actor, seed: int) -> Sample:
        env, constraint = self._env, constraint_layer(self._env)._constraint
        names = list(constraint) if isinstance(constraint, JointConstraint) else None
        if isinstance(self._policy, Function):
            self._policy.state = None
        labels: set[str] = set()
        most_costly = [0.0] * len(names or [None])
        steps = interventions = 0
        observation, info = env.reset(seed=seed)
        ended = False
        while True:
            reports = _reports(info, names, ended)
            labels.update(info.get("labels", ()))
            for at, report in enumerate(reports):
                step = report["step"]
                most_costly[at] = max(most_costly[at], step.get("raw_cost", step["cost"]))
            if "shield" in info:
                interventions += info["shield"]["intervened"]
            if ended:
                break
            observation, _, terminated, truncated, info = env.step(actor(observation, steps))
            ended = bool(terminated or truncated)
            steps += 1
        row = dict(info["metrics"]["episode"])
        if not np.isfinite(row["ep_reward"]):
            raise InvalidValueError(f"An episode's return is {row['ep_reward']}. {_DIVERGED}")
        suffixed = zip(["", *suffixes(constraint)], [info["constraint"], *reports], strict=True)
        for suffix, report in suffixed:
            row |= {name + suffix: report["episode"][name] for name in ("cum_cost", "satisfied")}
        row |= {"interventions": interventions} if "shield" in info else {}
        table = episode_table((name, [value]) for name, value in (row | {"seed": seed}).items())
        unmet = [left_open(each["episode"]["satisfied"], each["episode"]) for each in reports]
        return Sample(table, frozenset(labels), np.array(most_costly), np.array(unmet))

    def _actor(self, rng: np.random.Generator) -> _Actor:
        policy, env, space = self._policy, self._env, self._env.action_space
        first = int(space.start) if isinstance(space, gym.spaces.Discrete) else 0

        def draw(row: Floats) -> int:
            cumulative = row.cumsum()
            return first + int(cumulative.searchsorted(rng.random() * cumulative[-1], "right"))

        def ask(function: Function, observation: Any) -> Any:
            answer = function(observation)
            if isinstance(space, gym.spaces.Box) and not np.isfinite(answer).all():
                raise InvalidValueError(f"The policy gave the action {answer}. {_DIVERGED}")
            if not isinstance(space, gym.spaces.Discrete):
                return answer
            if is_distribution(answer):
                return draw(action_probabilities(answer, int(space.n), observation))
            # `predict` gives arrays of no dimension, which some environments cannot look up.
            return answer.item() if isinstance(answer, np.ndarray) else answer

        if isinstance(policy, Function):
            return lambda observation, _: ask(policy, observation)
        if isinstance(policy, Table):
            return lambda obs, step: draw(policy.at(step)[int(obs) - policy.first_observation])
        if isinstance(policy, PlannedPolicy):
            return lambda *_: draw(policy._now(env))
        sampler = deepcopy(space)
        sampler.seed(int(rng.integers(2**48)))
        return lambda *_: sampler.sample()


def _reports(info: dict[str, Any], names: list[str] | None, ended: bool) -> list[dict[str, Any]]:
    """Return each constraint's part of `info`, having checked that the stack wrote it."""
    if "constraint" not in info or (ended and "metrics" not in info):
        raise InvalidValueError(
            "info lacks 'constraint' or 'metrics'. The stack needs ConstraintMonitor and "
            "RewardMonitor, and the wrappers outside them must pass info on."
        )
    if ended != ("episode" in info["constraint"]):
        raise InvalidValueError(
            "A wrapper outside the stack ended an episode before it got a verdict, or hid its "
            "end. Pass a time limit as horizon=, and put other endings inside the environment."
        )
    return [info["constraint"]] if names is None else [info["constraints"][n] for n in names]


@contextmanager
def _frozen(env: Env) -> Iterator[None]:
    """Stop normalisers and multipliers from learning, so that episodes are independent."""
    with ExitStack() as restore:
        for layer in layers(env):
            for flag in ("training", "update_running_mean"):
                if isinstance(layer, gym.Wrapper) and getattr(layer, flag, None) is True:
                    setattr(layer, flag, False)
                    restore.callback(setattr, layer, flag, True)
        yield
