"""The checks of an environment with several agents."""

import io
import warnings
from collections.abc import Iterator
from contextlib import redirect_stdout
from copy import deepcopy
from typing import Any

from masa_like._gym import Action, Env, InfoDict, Observation, Space, is_multiagent
from masa_like._imports import require
from masa_like.constraints.named import ConstraintSet
from masa_like.core.records import Step
from masa_like.labels import LabelFn
from masa_like.multiagent.turns import AllAgents
from masa_like.plugins.choice import make_constraint
from masa_like.plugins.entries import resolve
from masa_like.testing._results import Flaw
from masa_like.testing._subject import Subject

_AGENT = "<agent>"


class GameSubject(Subject):
    """Its runs have an event for each agent in each state. Its `info` also names the `agent`."""

    several = True

    def observation_space(self, env: Any, event: Step) -> Any:
        return env.observation_space(event.info[_AGENT])

    def labelled(self, env: Env, label_fn: LabelFn) -> Any:
        return self.stack(ConstraintSet(make_constraint("cmdp", budget=0, cost_fn=_free)))

    def verdicts(self, stack: Any) -> list[float]:
        events = self.run(stack, max(self.steps, self.horizon))
        # Several agents may be told of one game.
        ends = [
            (stack.referee.started, each.info["game"]) for each in events if "game" in each.info
        ]
        return [game["satisfied"] for game in dict(ends).values()]

    def _own_limit(self) -> int | None:
        return getattr(self.make().unwrapped, "max_cycles", None)

    def run(self, env: Any, steps: int | None = None) -> Iterator[Step]:
        spaces = {agent: deepcopy(env.action_space(agent)) for agent in env.possible_agents}
        for number, space in enumerate(spaces.values(), self.seed + 1):
            space.seed(number)
        game, infos = AllAgents(env), dict[str, InfoDict]()

        def act(observations: Observation, _: int) -> dict[str, object]:
            return {a: _sample(spaces[a], observations[a], infos[a]) for a in env.agents}

        for step in self._episodes(game, act, steps):
            infos, actions = dict(step.info), step.action or {}
            moves = (step.reward, *game.endings) if actions else ()
            for agent in actions | dict.fromkeys(env.agents):
                if not all(agent in each for each in (step.obs, infos, *moves)):
                    raise Flaw(f"step left the agent {agent!r} out of one of its five dicts.")
                reward, terminated, truncated = [each[agent] for each in moves] or (
                    0.0,
                    False,
                    False,
                )
                info, action = {**infos[agent], _AGENT: agent}, actions.get(agent)
                labels, cost = info.get("labels"), info.get("cost")
                yield Step(
                    step.obs[agent],
                    action,
                    action,
                    reward,
                    labels,
                    cost,
                    terminated,
                    truncated,
                    info,
                )


def _sample(space: Space, observation: Observation, info: object) -> Action:
    """Draw an action, within the mask that PettingZoo keeps in either of two places."""
    for source in (observation, info):
        if isinstance(source, dict) and "action_mask" in source:
            return space.sample(mask=source["action_mask"])
    return space.sample()


def has_agents(subject: Subject) -> str:
    env = resolve("factory", subject.entry.factory)(**subject.env_kwargs)
    if not is_multiagent(env):
        raise Flaw("It is not PettingZoo's.")
    subject._closed_later(env)
    return "it has several agents"


def pettingzoo(subject: Subject) -> str:
    test = require("pettingzoo.test", "multiagent").parallel_api_test
    # Under a wrapper, as the test overwrites max_cycles.
    env = require("pettingzoo.utils", "multiagent").BaseParallelWrapper(subject.make())
    with warnings.catch_warnings(), redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")  # They are advice.
        test(env, min(subject.steps, subject.horizon))
    return "PettingZoo's parallel_api_test finds no fault"


def _free(labels: object) -> float:
    return 0.0
