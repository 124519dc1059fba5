"""`evaluate`: judging a policy from episodes."""

import pickle
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

import numpy as np

from masa_like._checks import probability, whole_number
from masa_like._gym import Env
from masa_like.errors import InvalidTypeError, InvalidValueError, LimitError, NoModelError
from masa_like.evaluation._episodes import BatchedEpisodes, SteppedEpisodes
from masa_like.evaluation._provenance import provenance
from masa_like.policies.base import Policy
from masa_like.policies.forms import PolicyLike, read_policy
from masa_like.reports.report import Report
from masa_like.reports.sample import Sample, joined
from masa_like.reports.summary import summarise
from masa_like.wrappers.stack import StackView

_SECONDS_BEFORE_PROGRESS = 2.0


def evaluate(
    env: Env,
    policy: PolicyLike = "uniform",
    *,
    episodes: int = 1000,
    seed: int = 0,
    confidence: float = 0.95,
    executor: Executor | None = None,
) -> Report:
    """Run episodes, and judge a policy by whole confidence intervals.

    Args:
        env: A result of `make_env`. It is reset and stepped, with any normalisers frozen.
        policy: "uniform", a function of the observation, an object with `predict`, an array, or
            the policy of a `solve`.
        episodes: How many episodes to run.
        seed: Decides the sample, for any number of workers and for none.
        confidence: The confidence of each two-sided interval.
        executor: Where to run the episodes, such as a process pool or a Dask cluster's.

    Examples:
        >>> from masa_like import make_env
        >>> report = evaluate(make_env("bridge_crossing"), "uniform", episodes=200)
        >>> report.verdict, report.violation_probability.low > 0.05
        ('violated', True)
    """
    evaluation = Evaluation(env, policy, episodes, seed, confidence)
    evaluation.run(executor)
    return evaluation.report()


class Evaluation:
    """A run of `evaluate`, which can report on its finished episodes after an interruption."""

    def __init__(
        self, env: Env, policy: PolicyLike, episodes: int, seed: int, confidence: float
    ) -> None:
        self._stack = stack = StackView(env)
        self._episodes = whole_number("episodes", episodes)
        self._seed = whole_number("seed", seed, least=0)
        self._confidence = probability("confidence", confidence)
        if self._confidence in (0.0, 1.0):
            raise InvalidValueError(f"confidence must be between 0 and 1, not {confidence}.")
        self._policy, self._task = policy, None
        with suppress(NoModelError):
            self._task = stack.finite.task
        self._runner = _runner(stack, read_policy(policy, stack, stack.spec.horizon))
        self.samples: list[Sample] = []

    def run(self, executor: Executor | None = None) -> None:
        if executor is not None and not isinstance(executor, Executor):
            raise InvalidTypeError(
                "executor must be a concurrent.futures.Executor, such as a Dask "
                f"client.get_executor(), not {executor!r}."
            )
        size = self._runner.chunk_size(self._episodes)
        counts = [min(size, self._episodes - first) for first in range(0, self._episodes, size)]
        with _progress(self._episodes) as advance:
            if executor is None:
                self._run_here(counts, advance)
            else:
                self._run_on(executor, counts, advance)

    def report(self) -> Report:
        return summarise(
            joined(self.samples),
            self._stack.spec,
            provenance(self._stack, self._policy),
            task=self._task,
            seed=self._seed,
            confidence=self._confidence,
            asked=self._episodes,
        )

    def _run_here(self, counts: list[int], advance: Callable[[int], None]) -> None:
        for chunk, count in enumerate(counts):
            first = len(self.samples)
            with closing(self._runner.run(_seeds(self._seed, chunk), count)) as samples:
                for sample in samples:
                    self.samples.append(sample)
                    advance(len(sample))
            self.samples[first:] = [joined(self.samples[first:])]

    def _run_on(self, pool: Executor, counts: list[int], advance: Callable[[int], None]) -> None:
        import cloudpickle

        try:
            payload = cloudpickle.dumps(self._runner)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise InvalidValueError(
                f"The environment or the policy cannot be sent to workers: {error}"
            ) from error
        with ExitStack() as cleanup:
            futures = []
            for chunk, count in enumerate(counts):
                futures.append(pool.submit(_run_chunk, payload, self._seed, chunk, count))
                cleanup.callback(futures[-1].cancel)
            # In order, not as they finish: that would favour short episodes in a partial run.
            for future in futures:
                self.samples.append(future.result())
                advance(len(self.samples[-1]))


def _runner(stack: StackView, policy: Policy) -> BatchedEpisodes | SteppedEpisodes:
    if policy.acts_in_batches:
        with suppress(NoModelError, LimitError):
            return BatchedEpisodes(stack, policy)
    return SteppedEpisodes(stack, policy)


def _seeds(seed: int, chunk: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=(chunk,))


def _run_chunk(payload: bytes, seed: int, chunk: int, count: int) -> Sample:
    return joined(list(pickle.loads(payload).run(_seeds(seed, chunk), count)))


@contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts episodes, and shows a bar once the run proves long."""
    began, done = time.monotonic(), 0
    bar: Any = None

    def advance(count: int) -> None:
        nonlocal bar, done
        done += count
        if bar is None and time.monotonic() - began > _SECONDS_BEFORE_PROGRESS:
            from rich.console import Console
            from rich.progress import MofNCompleteColumn, Progress

            console = Console(file=sys.stderr)
            columns = (*Progress.get_default_columns(), MofNCompleteColumn())
            hidden = not (console.is_terminal or console.is_jupyter)
            bar = Progress(*columns, console=console, transient=True, disable=hidden)
            bar.add_task("Episodes", total=total)
            stack.enter_context(bar)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as stack:
        yield advance
