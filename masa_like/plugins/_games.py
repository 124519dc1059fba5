"""The built-in games, registered as a plugin's would be."""

from collections.abc import Callable

from masa_like.plugins._hooks import hookimpl

_GAMES = (
    ("chicken", "matrix:chicken", "Two drivers swerve or go straight, and must not crash"),
    ("bertrand", "matrix:bertrand", "Two firms set prices, and must avoid a price war"),
    ("inspection", "matrix:inspection", "An inspector must leave no violation undetected"),
    ("congestion", "congestion:Congestion", "Drivers share two roads, and must not jam either"),
    ("public_goods", "public_goods:PublicGoods", "Two players fill a pot, and one must give"),
)


@hookimpl
def masa_like_register_envs(register: Callable[..., None]) -> None:
    for name, factory, summary in _GAMES:
        # A game's labels depend on its parameters, so it carries its own label_fn.
        register(
            name,
            f"masa_like.envs.games.{factory}",
            cost_fn="masa_like.envs.games:cost_fn",
            horizon=200,
            constraint={"type": "cmdp", "budget": 0.0},
            multiagent=True,
            summary=summary,
        )
