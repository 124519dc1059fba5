"""Running games, for `evaluate` and `replay`."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from functools import partial
from typing import Any

from masa_like._arrays import has_nan
from masa_like._files import StrPath
from masa_like._gym import Action, Env, Observation, layers, watching
from masa_like.constraints.monitor import Info
from masa_like.core.doubts import Doubt
from masa_like.core.episode import play
from masa_like.core.instability import instability_of
from masa_like.core.labeller import Labeller
from masa_like.core.records import Step
from masa_like.core.spec import SafetySpec
from masa_like.envs.agents import check_agents
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.evaluation._beneath import counting
from masa_like.evaluation._episodes import frozen, observed, rendering
from masa_like.evaluation._memory import FirstEpisodes
from masa_like.evaluation._provenance import policy_text, setup_of, versions
from masa_like.evaluation._runner import Place, SeededRunner, Witnessed
from masa_like.evaluation.probes import learn_labels, letters_in_game
from masa_like.labels import Labels
from masa_like.multiagent.players import Player
from masa_like.multiagent.stack import game_in
from masa_like.multiagent.turns import AllAgents
from masa_like.multiagent.video import RecordGame
from masa_like.policies.base import Policy, Spaces
from masa_like.policies.forms import policy_for
from masa_like.policies.functions import DIVERGED, Function
from masa_like.policies.networks import Network
from masa_like.reports.sample import Sample
from masa_like.reports.why import Witness

_HIDDEN = (
    "A wrapper outside the constraints ended a game before it got a verdict, or hid its end. "
    "Pass a time limit as horizon=, and put other endings inside the environment."
)


def team_runner(env: Env, policy: object, deterministic: bool | None) -> "TeamEpisodes":
    """`policy` is one for all agents, or a dict by agent."""
    from pettingzoo import ParallelEnv

    if not isinstance(env, ParallelEnv):
        raise InvalidTypeError(f"Expected a ParallelEnv, as make_marl_env returns, not {env!r}.")
    return TeamEpisodes(env, policy, deterministic)


class TeamEpisodes(SeededRunner):
    """Steps a game. Results come from its referee, so no outer wrapper can hide or alter one."""

    def __init__(self, env: Any, given: Any, deterministic: bool | None) -> None:
        self._env, self._game = env, game_in(env)
        self._referee = referee = self._game.referee
        agents, horizon = env.possible_agents, self._game.horizon
        chosen = given if isinstance(given, Mapping) else dict.fromkeys(agents, given)
        check_agents("the dict of policies", chosen, agents)
        for agent in agents:
            if agent not in chosen:
                raise InvalidValueError(f"The dict of policies lacks the agent {agent!r}.")
        self._by_agent: dict[Any, Policy] = {}
        for agent in agents:
            where = Spaces(env.observation_space(agent), env.action_space(agent))
            self._by_agent[agent] = policy_for(chosen[agent], where, horizon, deterministic)
        _refuse_shared_memory(self._by_agent)
        super().__init__(list(self._by_agent.values()))
        names = {
            agent: own.name if isinstance(own, Network) else policy_text(chosen[agent])
            for agent, own in self._by_agent.items()
        }
        self._policy_text = (
            ", ".join(f"{agent}: {name}" for agent, name in names.items())
            if isinstance(given, Mapping)
            else names[agents[0]]
        )
        labeller = Labeller(None)
        labeller.known = referee.known_labels()
        self.spec = SafetySpec(labeller, referee.constraints, horizon)
        self._first, self._hidden = FirstEpisodes(self._policies), Counter[str]()
        self._labellers = {agent: each.labeller for agent, each in referee.players.items()}
        self._has_asked = False

    def about(self) -> dict[str, Any]:
        policies, task = self._by_agent.values(), self._game.task
        layer_names = [type(each).__name__ for each in layers(self._env)][::-1]
        asked = (each.deterministic for each in policies if each.deterministic is not None)
        return {
            "environment": task.entry.name,
            "policy": self._policy_text,
            "deterministic": next(asked, None),
            "setup": setup_of(task) | {"layers": layer_names, "shield": None},
            "versions": versions(self._env.unwrapped, *(each.source for each in policies)),
        }

    def doubts(self, sample: Sample) -> Iterable[Doubt]:
        for policy in self._by_agent.values():
            yield from policy.doubts
        yield from self._first.doubts(self.again)
        if not self._has_asked:
            self._has_asked = True
            label_fns = {agent: each.label_fn for agent, each in self._labellers.items()}
            letters = map(self._with_qualified, letters_in_game(self._game.env, label_fns))
            learn_labels(self.spec, sample, letters)
        for agent in self._referee.players:
            if absent := int((sample.table[f"ep_length[{agent}]"] == 0).sum()):
                yield Doubt(
                    "absent_agent",
                    f"The agent {agent!r} took no step in {absent:,} of {len(sample):,} games.",
                    "A game that it never joins counts as satisfied for it.",
                )

    def witnessed(self, place: Place) -> Witnessed:
        states: list[tuple[Observation, Info, Env]] = []

        def note(see: Callable[..., object], obs: Observation, info: Info, env: Env) -> object:
            states[:] = [(obs, info, env)]
            return see(obs, info, env)

        def read(player: Player) -> Mapping[str, float]:
            ((obs, info, env),) = states
            return player.labeller.values(obs, player.action, info, env)

        witnesses = []
        with ExitStack() as watches:
            for agent, player in self._referee.players.items():
                if player.judge is not None:
                    witnesses.append((str(agent), witness := Witness(partial(read, player))))
                    watches.enter_context(watching(player, "see", note))
                    watches.enter_context(observed(player.judge, witness.see))
            for group in self._referee._groups:
                members = ", ".join(str(each.agent) for each in group.members[:5])
                name = f"the group {members}{', ...' if group.members[5:] else ''}"
                witnesses.append((name, witness := Witness()))
                watches.enter_context(observed(group.judge, witness.see))
            return self.again(place.seed or 0), witnesses

    def _with_qualified(self, labels: Labels) -> Labels:
        """Add the forms of these labels that name an agent."""
        qualified = (each for group in self._referee._groups for each in group.qualified.items())
        return labels.union(text for text, (_, own) in qualified if own in labels)

    def functions(self) -> Mapping[str, object]:
        found: dict[str, object] = {}
        for agent, player in self._referee.players.items():
            found[f"The label_fn of {agent!r}"] = player.labeller.label_fn
            found |= {f"The signal {n!r}": each for n, each in player.labeller.signals.items()}
            for name, part in player.covering.items():
                found[f"The cost_fn of {name!r} for {agent!r}"] = part.cost_fn
            if not isinstance(policy := self._by_agent.get(agent), Network | None):
                found[f"The policy of {agent!r}"] = policy.source
        once = {id(each): (name, each) for name, each in found.items() if each is not None}
        return dict(once.values())

    @contextmanager
    def prepared(self) -> Iterator[None]:
        with ExitStack() as restore:
            restore.enter_context(frozen(self._env))
            # The report counts the games that were cut short or held NaN.
            restore.callback(setattr, self._game, "warns", self._game.warns)
            self._game.warns = False
            restore.enter_context(counting(self._game.env, self._labellers, self._hidden))
            yield

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        with ExitStack() as restore:
            for layer in layers(self._env):
                if isinstance(layer, RecordGame):
                    restore.enter_context(layer.paused())
            yield

    @contextmanager
    def recording(self, folder: StrPath, name: str) -> Iterator[None]:
        env = self._env
        settings = {"video_folder": folder, "episode_trigger": lambda _: False, "overlay": True}
        with rendering(env):
            self._env = recorder = RecordGame(env, settings)
            try:
                recorder.start_recording(name)
                yield
            finally:
                self._env = env
                recorder.stop_recording()

    def episode(self, seed: int, steps: list[Step] | None) -> Sample:
        env, referee, policies = self._env, self._referee, self._by_agent
        players, started = referee.players.values(), referee.started
        before, nan = dict.fromkeys(referee.players, (0.0, 0.0)), False
        proposed: list[object] = [None]

        def act(observations: Any, taken: int) -> dict[Any, object]:
            actions = {each: policies[each].act(observations[each], taken) for each in env.agents}
            if steps is not None:
                proposed[0] = deepcopy(actions)
            return actions

        self._hidden.clear()
        for step in play(AllAgents(env), self._first.watch(act, seed), seed):
            if referee.started != started + 1 or referee.running != bool(env.agents):
                raise InvalidValueError(_HIDDEN)
            nan = nan or any(has_nan(each.observation) for each in players)
            if steps is not None:
                steps.append(self._step(step.obs, proposed[0], before))
        self._first.playing = False
        if referee.record is None or referee.finished != referee.started:
            raise InvalidValueError(_HIDDEN)
        is_unstable = instability_of(self._game.env)
        self._hidden["diverged"] = is_unstable is not None and is_unstable()
        self._hidden["unjudged"] = any(case.judge.waiting for case in referee.cases.values())
        if not math.isfinite(referee.record.total_reward):
            raise InvalidValueError(f"A game's return is {referee.record.total_reward}. {DIVERGED}")
        columns = {f"ep_reward[{each.agent}]": each.total_reward for each in players}
        columns |= {f"ep_length[{each.agent}]": each.length for each in players}
        return Sample.of(
            referee.record,
            referee.constraints,
            seed,
            columns=columns,
            nan=nan,
            cut_short=self._game.cut_short,
            hidden=+self._hidden,
        )

    def _step(
        self,
        observations: Observation,
        actions: Action,
        before: dict[Hashable, tuple[float, float]],
    ) -> Step:
        """Describe a step by agent. `before` has each one's return and cost, and is updated."""
        step = Step(deepcopy(observations), actions, actions, {}, {}, {})
        for agent, player in self._referee.players.items():
            if player.seen_at >= 0 and agent in observations:
                reward, cost = before[agent]
                step.reward[agent] = _since(reward, player.total_reward, player.reward)
                step.labels[agent] = player.labels
                step.cost[agent] = _since(cost, player.total, player.cost)
                before[agent] = player.total_reward, player.total
        return step


def _refuse_shared_memory(policies: Mapping[Hashable, Policy]) -> None:
    """Copies would not do instead: they lose whatever the original reads from outside itself."""
    owners: dict[int, object] = {}
    for agent, policy in policies.items():
        remembers = isinstance(policy, Function) and policy.keeps_a_memory
        if remembers and (first := owners.setdefault(id(policy.source), agent)) != agent:
            raise InvalidValueError(
                f"The agents {first!r} and {agent!r} share one policy that has a reset() or "
                "takes episode_start, so their memories would be mixed. Give each its own, as in "
                "{agent: Policy() for agent in env.possible_agents}."
            )


def _since(before: float, total: float, last: float) -> float:
    """Return the last amount, or the sum where a wrapper took several steps for one."""
    return last if before + last == total else total - before
