"""One running game: who is present, what each is told, and the record that it ends in."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence

from masa_like._checks import as_reward
from masa_like._gym import Env
from masa_like.constraints.monitor import Info
from masa_like.constraints.named import ConstraintSet
from masa_like.core import infos
from masa_like.core.records import EpisodeRecord, Outcome
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.labels import Labels
from masa_like.multiagent.cases import Case
from masa_like.multiagent.players import Group, Player

_NO_INFO: Mapping[str, object] = {}


class Referee:
    """Feeds each state to the players' and the groups' judges, and writes their infos.

    Attributes:
        players: Every possible agent.
        cases: Each constraint on an agent, as NAME/agent, and each on a group, by name.
        constraints: The same names, with their constraints.
        payers: The players that each of those names covers.
        steps: The steps of this game so far.
        started: How many games have begun. `finished` is the number of the last that ended.
        record: The last game that ended. Its return and cost are sums over the agents.
        running: Whether a step may come. Its owner clears this while a step is under way.
    """

    def __init__(self, players: Mapping[Hashable, Player], groups: Sequence[Group]) -> None:
        self.players, self._groups = players, groups
        found: list[tuple[str, Case, Sequence[Player]]] = [
            (group.name, group.case, group.members) for group in groups
        ]
        for agent, player in players.items():
            own = ((n, case) for n, case in player.cases.items() if case.judge is player.judge)
            found += ((f"{name}/{agent}", case, [player]) for name, case in own)
        self.payers: dict[str, Sequence[Player]] = {}
        for name, _, payers in found:
            if self.payers.setdefault(name, payers) is not payers:
                raise InvalidValueError(
                    f"Two constraints would be reported as {name!r}. Rename one."
                )
        self.cases = {name: case for name, case, _ in sorted(found, key=lambda each: each[0])}
        self.constraints = ConstraintSet({n: case.constraint for n, case in self.cases.items()})
        self.steps = self.started = self.finished = 0
        self.running = False
        self.record: EpisodeRecord | None = None
        self._seen: set[str] = set()

    def known_labels(self) -> Labels:
        """Return the labels that the environment is known to have."""
        labellers = {player.labeller for player in self.players.values()}
        known = frozenset[str]().union(*(labeller.known for labeller in labellers))
        qualified = (each for group in self._groups for each in group.qualified.items())
        return known.union(text for text, (_, own) in qualified if own in known)

    def begin(self) -> None:
        self.started += 1
        self.steps, self._seen = 0, set()
        for each in (*self.players.values(), *self._groups):
            each.clear()  # type: ignore[attr-defined]

    def admit(self, agent: Hashable) -> Player:
        """Let an agent join with the state that is about to be judged."""
        player = self.players[agent]
        player.joined_at = self.steps
        for group in player.groups:
            group.present += 1
        return player

    def judge(
        self,
        present: Collection[Player],
        observations: Mapping[Hashable, object],
        rewards: Mapping[Hashable, object] | None,
        given: Mapping[Hashable, Info],
        leaving: Collection[Hashable],
        env: Env,
    ) -> dict[Hashable, Info]:
        """Judge one state, and return the infos.

        Args:
            present: The players in it, with those that have just joined or now leave.
            observations: By agent.
            rewards: By agent, or None at the reset.
            given: The environment's own infos.
            leaving: The agents whose last step this is.
            env: The environment, for a `label_fn` that asks for it.
        """
        noted, steps = None, self.steps
        for player in present:
            agent = player.agent
            try:
                obs = observations[agent]
            except KeyError:
                raise InvalidValueError(
                    f"The environment gave no observation for {agent!r}, so its state would go "
                    "unjudged. Each agent needs one on every step, its last included."
                ) from None
            info = player.see(obs, given.get(agent) or _NO_INFO, env)
            player.seen_at = steps
            if player.labels is not noted:  # Many agents may share many labels.
                self._seen.update(noted := player.labels)
            if rewards is not None:
                if type(reward := rewards.get(agent)) is not float:
                    is_new = reward is None and player.joined_at == steps
                    reward = 0.0 if is_new else _reward_of(agent, reward)
                player.reward = reward
                player.total_reward += reward
                info["metrics"] = {"step": {"reward": reward}}
        if leaving:
            return self._judge_last_steps(present, given, leaving)
        for group in self._groups:
            if group.present:
                group.see()
        written = {**given}
        for player in present:
            written[player.agent] = player.write(False)
        return written

    def _judge_last_steps(
        self,
        present: Collection[Player],
        given: Mapping[Hashable, Info],
        leaving: Collection[Hashable],
    ) -> dict[Hashable, Info]:
        ended, active = len(leaving) == len(present), [g for g in self._groups if g.present]
        terminating: set[Group] = set()
        for agent in leaving:
            player = self.players[agent]
            if player.judge is not None:
                player.judge.conclude()
            for group in player.groups:
                group.present -= 1
                group.to_leave -= 1
            terminating.update(player.groups if player.terminated else ())
        for group in active:
            group.terminated = group in terminating and not group.present
            group.see()
            group.terminated = False
        for group in self._groups:
            # Until the game ends, a member that has not joined may still do so.
            if group.judge.started and group.judge.record is None and (ended or not group.to_leave):
                group.judge.conclude()
                # A new dict, as members that have left hold the last one.
                verdict = infos.episode_verdict(group.case.outcome())
                group.report = group.report | {"episode": verdict}
        written = {**given} | {each.agent: each.write(each.agent in leaving) for each in present}
        game = {"game": self._verdicts()} if ended else {}
        for agent in leaving:
            self.players[agent].present = False
            written[agent] = {**written[agent], **game}
        return written

    def _verdicts(self) -> dict[str, object]:
        outcomes = {name: case.outcome() for name, case in self.cases.items()}
        return {
            "satisfied": 1.0 * all(outcome.satisfied for outcome in outcomes.values()),
            "constraints": {
                name: infos.episode_verdict(own._replace(metrics={}))
                for name, own in outcomes.items()
            },
        }

    def close_game(self) -> None:
        """Keep the record of the game that has just ended."""
        parts, most_costly, seen = [], [], self._seen
        for case in self.cases.values():
            parts.append(case.outcome())
            record = case.judge.record
            most_costly.append(0.0 if record is None else record.most_costly[case.at])
        for group in self._groups:
            # That one agent has had a label shows that another's is spelt right.
            seen.update([text for text, (_, own) in group.qualified.items() if own in seen])
        players = self.players.values()
        cost = math.fsum(player.total for player in players)
        self.record = EpisodeRecord(
            sum(player.total_reward for player in players),
            self.steps,
            Outcome(cost, all(part.satisfied for part in parts), {}),
            parts,
            most_costly,
            frozenset(seen),
            None,
        )
        self.finished = self.started


def _reward_of(agent: Hashable, reward: object) -> float:
    if reward is None:
        raise InvalidValueError(
            f"The environment gave no reward for {agent!r}. Each agent that acts needs one on "
            "every step, its last included."
        )
    try:
        return as_reward(reward)
    except InvalidTypeError as error:
        raise InvalidTypeError(
            f"The environment's reward for {agent!r} is wrong. {error}"
        ) from None
