"""What every shield does."""

from abc import ABC, abstractmethod
from typing import Any

from masa_like._arrays import Flags, Floats
from masa_like.constraints.constraint import RiskBound
from masa_like.core.dynamics import BatchDynamics
from masa_like.errors import NoModelError


class ShieldRule(ABC):
    """Decides which actions pass, for one environment or for the copies of a batch.

    In a single environment `copies` is 0, and the other arguments are one state or one action.
    In a batch it is an array of indices, and the others are arrays that align with it.

    Attributes:
        bound: The bound on the risk that the rule keeps.
        risk_left: Each copy's allowance.
        certified: For each copy, whether a guarantee covers its last step.
        penalty: What an intervention takes from the learner's reward.
    """

    bound: RiskBound
    risk_left: Floats
    certified: Flags
    penalty = 0.0

    @abstractmethod
    def start(self, copies: Any, states: Any, chosen: bool) -> None:
        """Begin episodes. `chosen` says that the caller picked the states, not the environment."""

    @abstractmethod
    def filter(self, copies: Any, proposed: Any) -> Any:
        """Return the actions to execute."""

    @abstractmethod
    def arrive(self, copies: Any, states: Any) -> None:
        """Follow the episodes that go on into the states that they entered."""

    @abstractmethod
    def mask(self, copies: Any) -> Flags:
        """Return, for running episodes, which discrete actions would pass."""

    def for_batch(self, dynamics: BatchDynamics) -> "ShieldRule":
        """Return the same rule for the copies of `dynamics`."""
        raise NoModelError("This shield runs only on single environments.")
