"""Running chunks of episodes. A chunk's result depends on its seeds alone."""

import math
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from itertools import compress
from threading import RLock

import gymnasium as gym
import numpy as np

from masa_like._gym import Env, layers
from masa_like.core.randomness import Generators
from masa_like.core.tracker import EpisodeRecord
from masa_like.errors import InvalidValueError
from masa_like.policies.base import Policy
from masa_like.policies.functions import DIVERGED
from masa_like.reports.sample import Sample
from masa_like.wrappers.stack import Match, StackView

# Global generators are reseeded for each chunk, so two threads must not run chunks at once.
_GLOBAL_GENERATORS = RLock()
_HIDDEN = (
    "A wrapper outside the stack ended an episode before it got a verdict, or hid its end. "
    "Pass a time limit as horizon=, and put other endings inside the environment."
)


class BatchedEpisodes:
    """Runs episodes side by side in the engine, one per copy."""

    def __init__(self, stack: StackView, policy: Policy) -> None:
        self._make_engine, self._policy = stack.batched(Match.EPISODES), policy

    @staticmethod
    def chunk_size(episodes: int) -> int:
        return 16_384

    def run(self, seeds: np.random.SeedSequence, count: int) -> Generator[Sample, None, None]:
        engine, policy = self._make_engine(count, np.random.default_rng(seeds)), self._policy
        engine.reset()
        policy.seed(engine.rng)
        policy.begin()
        most_costly = np.zeros(len(engine.parts))
        for step in range(engine.horizon + 1):
            most_costly = np.maximum(most_costly, [part.costs.max() for part in engine.parts])
            if not engine.running.any():
                break
            engine.step(policy.act_in_batch(engine, step))
        labels = frozenset[str]().union(*compress(engine.dynamics.letters, engine.letters_seen))
        replaced = None if engine.shield is None else engine.interventions
        record = EpisodeRecord(
            engine.returns,
            engine.lengths,
            *engine.outcomes(),
            most_costly.tolist(),
            labels,
            replaced,
        )
        yield Sample.of(record, engine.constraints)


class SteppedEpisodes:
    """Steps the real stack. Episodes come from its tracker, so no outer wrapper can hide one."""

    def __init__(self, stack: StackView, policy: Policy) -> None:
        stack.info_reader()
        if stack.meter is None:
            raise InvalidValueError("The stack needs RewardMonitor, which counts the return.")
        self._env, self._tracker, self._meter = stack.env, stack.tracker, stack.meter
        self._policy = policy

    @staticmethod
    def chunk_size(episodes: int) -> int:
        return min(max(episodes // 64, 1), 256)

    def run(self, seeds: np.random.SeedSequence, count: int) -> Generator[Sample, None, None]:
        """Yield the episodes as they finish."""
        for_resets, for_actions, for_others = seeds.spawn(3)
        self._policy.seed(np.random.default_rng(for_actions))
        # Seeds stay below 2**48, as spreadsheets and JSON readers round larger integers.
        reset_seeds = np.random.default_rng(for_resets).integers(2**48, size=count).tolist()
        generators = Generators(self._policy.source)
        with _GLOBAL_GENERATORS, generators.seeded(for_others), _frozen(self._env):
            for seed in reset_seeds:
                yield Sample.of(self._episode(seed), self._tracker.constraints, seed)

    def _episode(self, seed: int) -> EpisodeRecord:
        env, tracker, policy = self._env, self._tracker, self._policy
        policy.begin()
        started, eventful = tracker.started, tracker.eventful
        observation, _ = env.reset(seed=seed)
        # A reset may try several starts, as long as nothing happened in those that it dropped.
        if tracker.started == started or tracker.eventful_before != eventful:
            raise InvalidValueError(_HIDDEN)
        number, steps, ended = tracker.started, 0, False
        while not ended:
            if tracker.started != number or tracker.finished == number:
                raise InvalidValueError(_HIDDEN)
            observation, _, terminated, truncated, _ = env.step(policy.act(observation, steps))
            steps, ended = steps + 1, terminated or truncated
        if tracker.record is None or tracker.finished != number:
            raise InvalidValueError(_HIDDEN)
        total_reward, length = self._meter._last_episode
        if not math.isfinite(total_reward):
            raise InvalidValueError(f"An episode's return is {total_reward}. {DIVERGED}")
        return tracker.record._replace(total_reward=total_reward, length=length)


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
