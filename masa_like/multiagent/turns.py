"""A game as the episode loop takes it."""

from typing import Any

from masa_like._gym import Action, ResetResult, StepResult


class AllAgents:
    """Steps a `ParallelEnv` as one environment, whose values are dicts by agent.

    Its episode is truncated once no agent is left. The last step's own two dicts are in `endings`.
    """

    def __init__(self, game: Any) -> None:
        self.game = game

    def reset(self, *, seed: int | None) -> ResetResult:
        observations, infos = self.game.reset(seed=seed)
        return observations, infos

    def step(self, action: Action) -> StepResult:
        if len(result := self.game.step(action)) != 5:
            return result  # type: ignore[no-any-return]  # The loop says what is wrong.
        observations, rewards, *self.endings, infos = result
        return observations, rewards, False, not self.game.agents, infos
