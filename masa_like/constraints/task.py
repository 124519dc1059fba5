"""All that exact analysis needs to know of an environment."""

from dataclasses import dataclass

from masa_like.constraints.named import ConstraintSet
from masa_like.models import TabularMDP


@dataclass(frozen=True)
class Task:
    """A model, labelled as the stack labels it, with its constraints and a horizon."""

    model: TabularMDP
    constraints: ConstraintSet
    horizon: int
