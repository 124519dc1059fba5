"""A `label_fn` or a `cost_fn` that is a dict, with a function for each agent of a game."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NoReturn

from masa_like._checks import function
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.labels import LabelCost


class ByAgent(dict[Hashable, Callable[..., Any]]):
    """A function for each agent. It stands in for one function until the agents are known."""

    def __init__(self, what: str, functions: Mapping[Hashable, object]) -> None:
        read = as_cost_fn if what == "cost_fn" else function
        super().__init__({a: read(f"{what}[{a!r}]", each) for a, each in functions.items()})
        self.what = what

    def __call__(self, given: object) -> NoReturn:
        self.refuse()

    def __missing__(self, agent: Hashable) -> NoReturn:
        raise InvalidValueError(
            f"The dict {self.what} lacks the agent {agent!r}, which a constraint covers."
        )

    def refuse(self) -> NoReturn:
        raise InvalidTypeError(
            f"{self.what} is a dict by agent, which is for make_marl_env. One agent's function "
            f"is {self.what}[agent]."
        )


def is_by_agent(given: object) -> bool:
    return isinstance(given, Mapping) and not callable(given)


def as_cost_fn(what: str, given: object) -> Callable[..., object]:
    """Read a function, a "module:name", or a list of the labels that cost 1."""
    return LabelCost(*given) if isinstance(given, list) and given else function(what, given)
