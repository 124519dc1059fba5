"""`evaluate`: judging a policy from episodes."""

import warnings
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import closing
from typing import Literal

import gymnasium as gym

from masa_like._checks import confidence_level, flag, one_of, scalar, whole_number
from masa_like._gym import Env, VectorEnv, is_multiagent
from masa_like.core.doubts import Doubt, Scrutiny
from masa_like.errors import (
    USE_EVALUATE,
    InvalidTypeError,
    LimitError,
    MasaLikeWarning,
    NoModelError,
)
from masa_like.evaluation._batched import BatchedEpisodes
from masa_like.evaluation._episodes import SteppedEpisodes
from masa_like.evaluation._explain import explained
from masa_like.evaluation._progress import progress
from masa_like.evaluation._runner import LOOK_EVERY, Chunk, Runner
from masa_like.evaluation._workers import Workers
from masa_like.factory.task import Task, made
from masa_like.policies.forms import PolicyLike, read_policy
from masa_like.policies.in_batches import InBatches
from masa_like.reports.report import Report
from masa_like.reports.sample import Sample, joined
from masa_like.reports.statistician import Statistician
from masa_like.reports.summary import is_decided, summarise
from masa_like.stack.scan import Stack

# How many chunks an executor has at once. A run that may stop early wastes those past its end.
_AHEAD, _AHEAD_IF_STOPPING = 1024, 64
_LOOSE_SAMPLES = 256
_LONG_RUN = 10_000_000  # Steps.
_BATCHED = {"auto": None, "batched": True, "sync": False}


def evaluate(
    env: Env | VectorEnv | Task,
    policy: PolicyLike = "uniform",
    *,
    episodes: int = 1000,
    seed: int = 0,
    confidence: float = 0.95,
    executor: Executor | None = None,
    deterministic: bool | None = None,
    strict: bool = True,
    accept: Iterable[str] = (),
    until: Literal["decided"] | None = None,
    mode: str = "auto",
) -> Report:
    """Run episodes, and judge a policy by whole confidence intervals.

    Args:
        env: A `Task`, or a result of `make_env`, `make_vec_env` or `make_marl_env`. That is
            reset and stepped, with any normalisers frozen. The copies of a vector play equal
            shares of the episodes.
        policy: "uniform", a function of the observation, an object with `predict`, an array, or
            the policy of a `solve`.
        episodes: How many episodes to run; with `until`, the most.
        seed: Decides the sample, for any number of workers and for none.
        confidence: The confidence of each two-sided interval.
        executor: Where to run the episodes, such as a process pool or a Dask cluster's.
        deterministic: Whether a model takes its likeliest action, or samples. By default it takes
            the likeliest, unless it comes from a run folder that was judged otherwise.
        strict: Whether a doubt turns "holds" into "inconclusive".
        accept: The names of doubts on which your word is taken.
        until: "decided" stops at the first verdict, with intervals that allow for that.
            Under a budget, stopping at "holds" needs a known greatest cost.
        mode: "batched" runs episodes side by side, as arrays, or says why it cannot. That takes
            your word that `label_fn` and `cost_fn` never change their answers on a finite model.
            "sync" runs them in turn. "auto" is "batched" where that needs no such word.

    Examples:
        >>> from masa_like import make_env
        >>> report = evaluate(make_env("bridge_crossing"), "uniform", episodes=200)
        >>> report.verdict, report.violation_probability.low > 0.05
        ('violated', True)
    """
    with made(env) as env:
        evaluation = Evaluation(
            env,
            policy,
            episodes,
            seed,
            confidence,
            deterministic=deterministic,
            strict=strict,
            accept=accept,
            until=until,
            mode=mode,
        )
        evaluation.run(executor)
        return evaluation.report()


class Evaluation:
    """A run of `evaluate`, which can report on its finished episodes after an interruption."""

    def __init__(
        self,
        env: Env,
        policy: PolicyLike,
        episodes: int,
        seed: int,
        confidence: float,
        *,
        deterministic: bool | None = None,
        strict: bool = True,
        accept: Iterable[str] = (),
        until: str | None = None,
        mode: str = "auto",
    ) -> None:
        self._episodes = whole_number("episodes", scalar(episodes))
        self._seed = whole_number("seed", scalar(seed), least=0)
        self._confidence = confidence_level(confidence)
        self._scrutiny = Scrutiny.of(strict, accept)
        self._until = None if until is None else one_of("until", until, ["decided"])
        if deterministic is not None:
            flag("deterministic", deterministic)
        self._runner = runner_for(
            env, policy, deterministic, _BATCHED[one_of("mode", mode, _BATCHED)], self._episodes
        )
        self._doubts: list[Doubt] = []
        self.samples: list[Sample] = []

    def run(self, executor: Executor | None = None) -> None:
        if executor is not None and not isinstance(executor, Executor):
            raise InvalidTypeError(
                "executor must be a concurrent.futures.Executor, such as a Dask "
                f"client.get_executor(), not {executor!r}."
            )
        runner, may_stop = self._runner, self._until is not None
        chunks = runner.chunks(self._seed, self._episodes, may_stop)
        if executor is None:
            source = self._here(chunks)
        else:
            workers = Workers(executor, runner)
            self._doubts = workers.check(self._seed, self._episodes)
            source = workers.run(chunks, _AHEAD_IF_STOPPING if may_stop else _AHEAD)
        statistician = (
            Statistician(runner.spec, runner.finite, self._confidence, True) if may_stop else None
        )
        looks = self._looks()
        done, look, packed = 0, next(looks) if may_stop else None, 0
        with progress(self._episodes) as advance, closing(source):
            for sample in source:
                self.samples.append(sample)
                advance(len(sample))
                done += len(sample)
                if statistician is not None and done == look:
                    whole = joined(self.samples)
                    self.samples, packed, look = [whole], 1, next(looks, None)
                    if is_decided(statistician, whole, self._scrutiny, self._doubts_of(whole)):
                        return
                elif len(self.samples) - packed >= _LOOSE_SAMPLES:
                    self.samples[packed:] = [joined(self.samples[packed:])]
                    packed += 1

    def report(self) -> Report:
        runner, sample = self._runner, joined(self.samples)
        report = summarise(
            sample,
            runner.spec,
            runner.about(),
            task=runner.finite,
            seed=self._seed,
            confidence=self._confidence,
            asked=self._episodes,
            scrutiny=self._scrutiny,
            until=self._until,
            doubts=self._doubts_of(sample),
            notes=runner.notes(),
        )
        return explained(report, runner)

    def _doubts_of(self, sample: Sample) -> Iterator[Doubt]:
        yield from self._runner.doubts(sample)
        yield from self._doubts

    def _here(self, chunks: Iterator[Chunk]) -> Generator[Sample, None, None]:
        for chunk in chunks:
            yield from self._runner.run(chunk)

    def _looks(self) -> Iterator[int]:
        """Yield the sizes at which to judge the sample. They end chunks, as an executor's do."""
        done = last = 0
        for chunk in self._runner.chunks(self._seed, self._episodes, may_stop=True):
            done += chunk.size
            if done - last >= int(last * LOOK_EVERY) or done == self._episodes:
                yield (last := done)


def runner_for(
    env: Env,
    policy: PolicyLike,
    deterministic: bool | None,
    batched: bool | None = None,
    episodes: int = 1,
) -> Runner:
    """Return the quickest way to run these episodes, unless `batched` says which."""
    if is_multiagent(env):
        from masa_like.evaluation.teams import team_runner

        if batched:
            raise NoModelError("Games are not batched. Leave mode out.")

        return team_runner(env, policy, deterministic)
    if isinstance(env, gym.vector.VectorEnv):
        from masa_like.evaluation._vectors import VectorEpisodes

        return VectorEpisodes(env, policy, deterministic)
    stack = Stack(env)
    actor = read_policy(policy, stack, stack.spec.horizon, deterministic)
    if batched:
        return BatchedEpisodes(stack, policy, actor)
    if batched is None:
        try:
            stack.require_fixed()
            return BatchedEpisodes(stack, policy, actor)
        except (NoModelError, LimitError) as error:
            if isinstance(actor, InBatches) and episodes * (stack.spec.horizon or 0) > _LONG_RUN:
                why = str(error).replace(USE_EVALUATE, "").strip()
                message = f"The episodes run one at a time, which is far slower. {why}"
                warnings.warn(message, MasaLikeWarning, stacklevel=4)
    return SteppedEpisodes(stack, policy, actor)
