"""What every shield does."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from masa_like._arrays import Flags, Floats
from masa_like._gym import Action, Observation, StepResult
from masa_like.constraints.constraint import RiskBound
from masa_like.core.dynamics import BatchDynamics
from masa_like.errors import InvalidTypeError, NoModelError

Where = Any
"""The copies that a rule is asked about: 0 in a single environment, or an array of indices."""

NO_WAY_BACK = ("cmdp", "ltl_safety", "ltlf")
"""Under these, an episode that is unsatisfied after a cost stays so, whatever follows."""


class ShieldRule(ABC):
    """Decides which actions pass, for one environment or for the copies of a batch.

    In a single environment `copies` is 0, a state is the environment's own observation, and an
    action is one of its action space. In a batch `copies` is an array of indices, and the other
    arguments are arrays that align with it. A subclass needs only `filter`.

    Args:
        bound: The bound on the risk that the rule keeps, or None if it claims none.
        count: The number of copies.

    Attributes:
        risk_left: Each copy's allowance.
        certified: For each copy, whether a guarantee covers its last step.
        penalty: What an intervention takes from the learner's reward. The wrapper sets it.
        observation: In a single environment, what the learner last saw. The wrapper sets it.
        caveat: Why some steps may not be certified, as a sentence for reports, or None.
        guarded: The positions, among the task's constraints, of those that it is to keep. The
            wrapper sets it.
        source: The user's filter or backup, which may hold random generators or a memory.
        engine: In a batch, the `Engine` whose copies it guards. That sets it.
    """

    penalty = 0.0
    guarded: Sequence[int] = ()
    source: object = None
    engine: Any = None
    observation: Observation = None
    caveat: str | None = None

    def __init__(self, bound: RiskBound | None, count: int = 1) -> None:
        self.bound = bound
        self.risk_left: Floats = np.zeros(count)
        self.certified: Flags = np.full(count, bound is not None)

    @property
    def summary(self) -> str:
        """What kind of shield this is, in a few words for reports."""
        return type(self).__name__

    def start(self, copies: Where, states: Observation, chosen: bool) -> None:  # noqa: B027
        """Begin episodes. `chosen` says that the caller picked the states, not the environment.

        Raises:
            InfeasibleError: If the bound cannot be kept from these states.
        """

    @abstractmethod
    def filter(self, copies: Where, proposed: Action) -> Action:
        """Return the actions to execute, and leave `proposed` as it is."""

    def confirm(self, result: StepResult) -> None:  # noqa: B027
        """In a single environment, raise an error if a step broke what the rule assumes."""

    def arrive(self, copies: Where, states: Observation) -> None:  # noqa: B027
        """Follow the episodes that go on into the states that they entered."""

    def mask(self, copies: Where) -> Flags:
        """Return, for running episodes, which discrete actions would pass."""
        raise InvalidTypeError(f"The shield {self.summary} gives no action masks.")

    def for_batch(self, dynamics: BatchDynamics) -> "ShieldRule":
        """Return the same rule for the copies of `dynamics`."""
        raise NoModelError("This shield runs only on single environments.")
