"""The checks of an environment with several agents."""

import io
import warnings
from collections.abc import Iterator
from contextlib import redirect_stdout
from copy import deepcopy
from typing import Any

from masa_like._gym import is_multiagent
from masa_like._imports import require
from masa_like.constraints.named import ConstraintSet
from masa_like.factory.constraints import make_constraint
from masa_like.factory.recipe import Recipe
from masa_like.labels import LabelFn
from masa_like.multiagent.factory import build, make_game, usual_label_fn
from masa_like.plugins.entries import resolve
from masa_like.testing._results import Flaw
from masa_like.testing._subject import Event, Subject


class GameSubject(Subject):
    """Its runs have an event for each agent in each state."""

    def make(self, **env_kwargs: Any) -> Any:
        return self._closed_later(make_game(self.entry, {**self.env_kwargs, **env_kwargs}))

    def label_fn(self, env: Any) -> LabelFn | None:
        return usual_label_fn(self.entry, env)

    def observation_space(self, env: Any, event: Event) -> Any:
        return env.observation_space(event.agent)

    def labelled(self, env: Any, label_fn: LabelFn) -> Any:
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

    def _build(self, recipe: Recipe) -> Any:
        return build(recipe)

    def run(self, env: Any, steps: int | None = None) -> Iterator[Event]:
        spaces = {agent: deepcopy(env.action_space(agent)) for agent in env.possible_agents}
        for number, space in enumerate(spaces.values(), self.seed + 1):
            space.seed(number)
        seed: int | None = self.seed
        steps_left = 0
        for _ in range(steps or self.steps):
            if not steps_left:
                observations, infos = env.reset(seed=seed)
                seed, steps_left = None, self.horizon
                for agent in env.agents:
                    yield Event(None, observations[agent], 0.0, False, False, infos[agent], agent)
            actions = {
                agent: _sample(spaces[agent], observations[agent], infos[agent])
                for agent in env.agents
            }
            returned = env.step(dict(actions))
            if len(returned) != 5:
                raise Flaw(f"step must return five values, but it returned {len(returned)}.")
            observations, *_, infos = returned
            for agent in actions | dict.fromkeys(env.agents):
                if not all(agent in each for each in returned):
                    raise Flaw(f"step left the agent {agent!r} out of one of its five dicts.")
                yield Event(actions.get(agent), *(each[agent] for each in returned), agent)  # type: ignore[call-arg]
            steps_left = steps_left - 1 if env.agents else 0


def _sample(space: Any, observation: Any, info: Any) -> Any:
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


def _free(labels: Any) -> float:
    return 0.0
