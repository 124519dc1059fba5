"""The PettingZoo wrapper that runs a game's constraints."""

import reprlib
import warnings
from collections.abc import Collection, Hashable, Iterable, Mapping, Sized
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pettingzoo.utils import BaseParallelWrapper

from masa_like._arrays import has_nan
from masa_like._checks import whole_number
from masa_like._gym import Action, Env, ResetOptions, Space, layers
from masa_like.constraints.named import ConstraintSet
from masa_like.core import infos
from masa_like.core.observation import AutomatonObservation
from masa_like.core.snapshots import snapshot
from masa_like.core.spec import SafetySpec
from masa_like.envs.agents import check_actions, check_agents
from masa_like.errors import InvalidTypeError, InvalidValueError, MasaLikeWarning, ResetNeededError
from masa_like.multiagent.cases import Case
from masa_like.multiagent.players import Player
from masa_like.multiagent.referee import Referee
from masa_like.stack.labelled import AUTORESET_KEYS
from masa_like.stack.settings import absent, frozen

if TYPE_CHECKING:
    from masa_like.multiagent.lineup import Lineup

ByAgent = dict[Hashable, Any]
_NONE: Mapping[Hashable, bool] = {}


class GameWrapper(BaseParallelWrapper):  # type: ignore[misc]
    """A wrapper that keeps the task in reach, which PettingZoo's would hide."""


def _of_the_game(wrapper: GameWrapper, name: str) -> object:
    shown = game_in(wrapper)._shown
    return shown[name] if name in shown else absent(wrapper, name)


frozen(GameWrapper, _of_the_game)


class ConstrainedGame(GameWrapper):
    """What `make_marl_env` returns: the horizon, labels, constraints and returns in one layer.

    Attributes:
        referee: The running game.
        horizon: The step limit.
        cut_short: Whether the environment truncated this game before the horizon.
        warns: Whether that, and a satisfied episode that ends in NaN, give a warning.
    """

    def __init__(self, env: Any, lineup: "Lineup", horizon: int, task: object) -> None:
        if any(isinstance(layer, ConstrainedGame) for layer in layers(env)):
            raise InvalidValueError(
                "The environment already has constraints, whose verdicts a second set would "
                "hide. For several at once, give make_marl_env a dict of them."
            )
        super().__init__(env)
        self.referee = Referee(lineup.players, lineup.groups)
        self._horizon = whole_number("horizon", horizon)
        for case in self.referee.cases.values():
            case.judge.spec = replace(case.judge.spec, horizon=self._horizon)
        for players in self.referee.payers.values():  # A group's judge has no signals.
            SafetySpec(players[0].labeller, ConstraintSet(players[0].covering), self._horizon)
        self.possible_agents = list(lineup.players)
        self.agents: list[Hashable] = []
        self.cut_short = self._warned = False
        self.warns = True
        self._live: dict[Hashable, Player] = {}
        self._shown: dict[str, object] = {
            "task": task,
            "_constraint": lineup.constraints.given,
            "horizon": self._horizon,
            "label_fn": lineup.label_fn,
            "cost_fn": _one_cost_fn(lineup.constraints),
            "bounds": {name: part.bound for name, part in self.referee.constraints.items()},
        }
        self.observation_spaces = {agent: env.observation_space(agent) for agent in lineup.players}
        self._automata: dict[Hashable, tuple[AutomatonObservation, int | None, list[Case]]] = {}
        for agent, player in lineup.players.items():
            if not player.covering:
                continue
            covering = ConstraintSet(player.covering)
            automata = AutomatonObservation(self.observation_spaces[agent], covering)
            if covering.automata or automata.kind != "none":
                cases = [player.cases[name] for name in covering]
                self._automata[agent] = automata, covering.only_automaton, cases
                self.observation_spaces[agent] = automata.space

    def __getstate__(self) -> dict[str, object]:
        """A task may hold a lambda that made the game, which a copy of it has no need of."""
        shown = {
            key: x
            for key, x in self._shown.items()
            if key != "task" or getattr(x, "pickles", False)
        }
        return vars(self) | {"_shown": shown}

    def observation_space(self, agent: Hashable) -> Space:
        if agent not in self.observation_spaces:
            check_agents("observation_space", [agent], self.possible_agents)
        return self.observation_spaces[agent]  # type: ignore[no-any-return]

    def reset(
        self, seed: int | None = None, options: ResetOptions = None
    ) -> tuple[ByAgent, ByAgent]:
        referee, env = self.referee, self.env
        referee.running = self.cut_short = False
        result = env.reset(seed=seed, options=options)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise InvalidTypeError("The environment's reset must return observations and infos.")
        observations, given = result
        _require_dicts("reset", observations=observations, infos=given)
        if not env.agents:
            raise InvalidValueError("The environment has no agents after its reset.")
        referee.begin()
        self._live = {}
        self._admit(env.agents)
        present = list(self._live.values())
        written = referee.judge(present, observations, None, given, _NONE, env)
        self._list_agents(self._live)
        referee.running = True
        return self._with_automata(observations, present), written

    def step(self, actions: Mapping[Hashable, Action]) -> tuple[ByAgent, ...]:
        referee, live, env = self.referee, self._live, self.env
        if not referee.running:
            raise ResetNeededError
        if type(actions) is not dict or len(actions) != len(live):
            check_actions(actions, live, referee.players)
            actions = {agent: actions[agent] for agent in live}
        present = live.values()
        for player in present:
            player.action = action = actions.get(player.agent)
            if type(action) is not int:
                if action is None:
                    check_actions(actions, live, referee.players)
                player.action = snapshot(action)  # The environment may change it in place.
        referee.running = False  # Stays so if anything below raises.
        result = env.step(actions)
        try:
            observations, rewards, terminations, truncations, given = result
        except (TypeError, ValueError):
            found = f"{len(result)} values" if isinstance(result, Sized) else repr(result)
            raise InvalidTypeError(
                f"The environment's step returns {found}. PettingZoo's returns "
                "observations, rewards, terminations, truncations and infos."
            ) from None
        if not type(observations) is type(rewards) is type(given) is dict:
            _require_dicts("step", observations=observations, rewards=rewards, infos=given)
        referee.steps += 1
        leaving = _NONE
        if (
            referee.steps >= self._horizon
            or env.agents != self.agents
            or not terminations == truncations == self._unflagged
        ):
            _require_dicts("step", terminations=terminations, truncations=truncations)
            terminations, truncations = dict(terminations), dict(truncations)
            leaving = self._come_and_go(observations, terminations, truncations)
            for agent in leaving:
                if not set(given.get(agent) or ()).isdisjoint(AUTORESET_KEYS):
                    raise InvalidValueError(
                        f"The environment resets itself, so the last state of {agent!r} would go "
                        "unjudged. Turn its autoreset off."
                    )
        written = referee.judge(present, observations, rewards, given, leaving, env)
        if self._automata:
            observations = self._with_automata(observations, present)
        if leaving:
            self._see_off(leaving)
        referee.running = bool(live)
        return observations, rewards, terminations, truncations, written

    def _list_agents(self, agents: Iterable[Hashable]) -> None:
        self.agents = list(agents)
        # The terminations and the truncations of a step on which nobody comes or goes.
        self._unflagged = dict.fromkeys(self.agents, False)

    def _admit(self, agents: Collection[Hashable]) -> None:
        players = self.referee.players
        check_agents("the environment, whose possible_agents lacks it", agents, players)
        self._live |= {agent: self.referee.admit(agent) for agent in dict.fromkeys(agents)}

    def _come_and_go(
        self, observations: ByAgent, terminations: ByAgent, truncations: ByAgent
    ) -> dict[Hashable, bool]:
        """Admit newcomers, and return for each agent that leaves whether it terminated."""
        players, live, listed = self.referee.players, self._live, dict.fromkeys(self.env.agents)
        done = {a for flags in (terminations, truncations) for a, flag in flags.items() if flag}
        newcomers = []
        # An agent may join and leave within one step, and so never be listed.
        for agent in listed | {a: None for a in observations if a in done and a in players}:
            if agent not in players or players[agent].seen_at < 0:
                newcomers.append(agent)
            elif agent not in live and agent not in done:
                raise InvalidValueError(
                    f"The agent {agent!r} came back after its verdict. In PettingZoo an agent "
                    "that has left stays away until the reset: give the newcomer another name."
                )
        self._admit(newcomers)
        at_horizon, leaving = self.referee.steps >= self._horizon, {}
        for agent in live:
            terminated = bool(terminations.setdefault(agent, False))
            if at_horizon or (agent not in listed and not terminated):
                truncations[agent] = True
            if truncations.setdefault(agent, False) or terminated:
                leaving[agent] = live[agent].terminated = terminated
        self._list_agents(agent for agent in live if agent not in leaving)
        self.cut_short = not (self.agents or at_horizon or all(leaving.values()))
        return leaving

    def _see_off(self, leaving: Mapping[Hashable, bool]) -> None:
        for agent in leaving:
            player = self._live.pop(agent)
            totals = infos.episode_totals(player.total_reward, player.length)
            player.info["metrics"]["episode"] = totals
            outcomes = (case.outcome() for case in player.cases.values())
            if has_nan(player.observation) and any(each.satisfied for each in outcomes):
                self._warn(
                    f"The last observation of {agent!r} holds NaN, on which no threshold gives a "
                    "label. If the run diverged, its verdict of satisfied means nothing."
                )
        if self._live:
            return
        self.referee.close_game()
        if self.cut_short and self.warns and not self._warned:
            self._warned = True
            self._warn(
                f"The environment truncated a game itself at step {self.referee.steps}, before "
                f"the horizon of {self.horizon}. The verdict covers only those steps. Raise its "
                "own limit, such as max_cycles, or lower the horizon."
            )

    def _warn(self, message: str) -> None:
        if self.warns:
            warnings.warn(message, MasaLikeWarning, stacklevel=4)

    def _with_automata(self, observations: ByAgent, present: Iterable[Player]) -> ByAgent:
        joined = dict(observations)
        for player in present:
            if (agent := player.agent) in self._automata:
                automata, only, cases = self._automata[agent]
                if automata.kind != "none":
                    joined[agent] = automata.join(joined[agent], [case.memory for case in cases])
                if only is not None:
                    player.info["automaton_state"] = cases[only].memory
        return joined


def _require_dicts(method: str, **returned: object) -> None:
    for what, value in returned.items():
        if not isinstance(value, Mapping):
            raise InvalidTypeError(
                f"The environment's {method} must return its {what} as a dict by agent, not "
                f"{reprlib.repr(value)}."
            )


def _one_cost_fn(constraints: ConstraintSet) -> object:
    """Return the cost function, if the constraints that have one agree on it."""
    found = [part.cost_fn for part in constraints.parts if part.cost_fn is not None]
    return found[0] if found and all(each == found[0] for each in found) else None


def game_in(env: Env) -> ConstrainedGame:
    """Return the layer that has the constraints."""
    for layer in layers(env):
        if isinstance(layer, ConstrainedGame):
            return layer
    raise InvalidTypeError(
        f"Expected an environment with constraints, as make_marl_env returns, not {env!r}."
    )
