"""The hooks. They name their targets lazily, so the rest is imported only when it is used."""

from collections.abc import Callable

import masa_like


@masa_like.hookimpl
def masa_like_register_constraints(register: Callable[..., None]) -> None:
    register(
        "max_streak",
        "masa_like_example.streak:max_streak",
        summary="A label never holds for more than so many states in a row",
    )


@masa_like.hookimpl
def masa_like_register_envs(register: Callable[..., None]) -> None:
    register(
        "boiler",
        "masa_like_example.boiler:Boiler",
        label_fn="masa_like_example.boiler:label_fn",
        cost_fn=masa_like.LabelCost("hot"),
        horizon=50,
        constraint=masa_like.make_constraint("max_streak", label="hot", longest=3, alpha=0.05),
        summary="Heat pays, but the boiler must not stay hot",
    )
