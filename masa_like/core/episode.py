"""The episode loop of single environments. `batch.engine.play_batch` is that of arrays."""

from collections.abc import Callable, Iterator
from typing import Protocol

from masa_like._gym import Action, Observation, ResetResult, StepResult
from masa_like.core.records import Step
from masa_like.errors import InvalidTypeError

Act = Callable[[Observation, int], Action]
"""From an observation, and the number of steps so far, to an action."""


class Playable(Protocol):
    """An environment, or what stands in for one."""

    def reset(self, *, seed: int | None) -> ResetResult: ...

    def step(self, action: Action) -> StepResult: ...


def play(env: Playable, act: Act, seed: int | None) -> Iterator[Step]:
    """Yield the reset and then each step of one episode, as the policy meets them.

    Nothing is copied, and `labels` and `cost` are None where `info` does not show them.
    """
    obs, info = env.reset(seed=seed)
    yield Step(obs, labels=info.get("labels"), cost=info.get("cost"), info=info)
    steps, terminated, truncated = 0, False, False
    while not (terminated or truncated):
        action = act(obs, steps)
        if len(result := env.step(action)) != 5:
            raise InvalidTypeError(f"step must return five values, but it returned {len(result)}.")
        obs, reward, terminated, truncated, info = result
        steps += 1
        labels, cost = info.get("labels"), info.get("cost")
        # The constructor's handling of keywords would take a tenth of a quick environment's step.
        yield tuple.__new__(
            Step, (obs, action, action, reward, labels, cost, terminated, truncated, info, ())
        )
