"""What episodes leave behind: a record of each step, and one of each episode."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from masa_like._gym import Action, Observation
from masa_like.constraints.monitor import Info
from masa_like.labels import Labels


class Step(NamedTuple):
    """One state of an episode, with the move that led there. An episode's first is its reset.

    In a game, each of the first six is a dict by agent.

    Attributes:
        obs: The observation.
        action: The action that the policy proposed, or None at the reset.
        executed: The action that ran. A shield may have replaced the proposed one.
        reward: The move's reward, which is 0 at the reset.
        labels: What is true of the state.
        cost: What the constraints charged for it, in all.
        terminated: Whether the state is terminal.
        truncated: Whether the episode was cut off here, as the horizon does.
        info: The environment's `info`.
        judged: In a replay, the states of this step as the rules saw them. A wrapper may change
            what the policy sees, or take several steps for one of the policy's.
    """

    obs: Observation
    action: Action = None
    executed: Action = None
    reward: Any = 0.0
    labels: Any = frozenset()
    cost: Any = 0.0
    terminated: bool = False
    truncated: bool = False
    info: Info = {}  # noqa: RUF012  An Info is never changed.
    judged: Sequence["Step"] = ()


class Outcome(NamedTuple):
    """How an episode ended under one constraint, or under all of them together.

    Attributes:
        cum_cost: The total cost, the reset's included.
        satisfied: The verdict.
        metrics: The monitor's own metrics, such as `pending`, and any `margin`.
    """

    cum_cost: Any
    satisfied: Any
    metrics: Mapping[str, Any]


class EpisodeRecord(NamedTuple):
    """A finished episode. In the record of a batch, each number is an array by episode.

    Attributes:
        total_reward: The return.
        length: The number of steps. The episode saw one state more.
        whole: The outcome of all constraints together.
        parts: The outcome of each constraint, in the order of their names.
        most_costly: For each constraint, the greatest cost of one state.
        labels: Every label that was seen.
        interventions: How many actions a shield replaced, or None without a shield.
        first_failure: The first step whose cost left the episode unsatisfied, or else its last
            step. None if it is satisfied.
    """

    total_reward: Any
    length: Any
    whole: Outcome
    parts: Sequence[Outcome]
    most_costly: Sequence[float]
    labels: Labels
    interventions: Any = None
    first_failure: int | None = None

    @property
    def satisfied(self) -> bool:
        """Whether every constraint is satisfied."""
        return bool(self.whole.satisfied)

    @property
    def cum_cost(self) -> float:
        """The total cost, with the reset's."""
        return float(self.whole.cum_cost)

    @property
    def margin(self) -> float | None:
        """How near a formula of comparisons came to being broken, or None for other rules."""
        return self.whole.metrics.get("margin")
