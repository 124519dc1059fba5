"""The form of `LagrangianWrapper` for a game."""

from collections.abc import Mapping
from typing import Any

from masa_like._checks import as_reward
from masa_like._gym import Env, ResetOptions, layers
from masa_like.core import infos
from masa_like.multiagent.stack import ByAgent, GameWrapper, game_in
from masa_like.wrappers.multipliers import Controller, Gains, Penaliser, refuse_second


class GameLagrangian(GameWrapper, Penaliser):
    """Has a multiplier for each group's constraint, and for each NAME/agent.

    Every member that is present pays for the whole group's cost: an agent that paid only for
    its own would have no reason to spare the others theirs. Multipliers move when a game ends.
    """

    def __init__(self, env: Env, gains: Gains | Controller, training: bool) -> None:
        refuse_second(any(isinstance(layer, Penaliser) for layer in layers(env)))
        super().__init__(env)
        self._referee = game_in(env).referee
        self._start_penalising(infos.InfoReader(self._referee.constraints), gains, training)

    def reset(self, seed: int | None = None, options: ResetOptions = None) -> Any:
        self._restart()
        return self.env.reset(seed=seed, options=options)

    def step(self, actions: Mapping[Any, object]) -> tuple[ByAgent, ...]:
        referee = self._referee
        # Those who act, pay. So a newcomer's first state is paid on its first step, as a reset is.
        acting = {agent for agent, player in referee.players.items() if player.present}
        observations, rewards, terminations, truncations, written = self.env.step(actions)
        rewards = {agent: as_reward(reward) for agent, reward in rewards.items()}
        paid, spending = dict(rewards), {}
        for name, case in referee.cases.items():
            if not case.judge.started:
                continue
            failed = case.judge.record is not None and not case.outcome().satisfied
            spending[name] = case.cum_cost, failed
            if payers := [each.agent for each in referee.payers[name] if each.agent in acting]:
                mean = sum(rewards[agent] for agent in payers) / len(payers)
                penalty = self._penalty({name: spending[name]}, mean)
                for agent in payers:
                    paid[agent] -= penalty
        if not referee.running:
            self._finish(spending, True)
        return observations, paid, terminations, truncations, written
