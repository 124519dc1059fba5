"""Everything that exact analysis and the batched engine need to know of an environment."""

from dataclasses import dataclass

from masa_like.constraints.named import AnyConstraint
from masa_like.models import TabularMDP


@dataclass(frozen=True)
class Task:
    """A model, labelled as the stack labels it, with a constraint and a horizon."""

    model: TabularMDP
    constraint: AnyConstraint
    horizon: int
