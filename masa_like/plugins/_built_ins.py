"""The built-in constraints and environments, registered as a plugin's would be."""

from collections.abc import Callable
from functools import cache

from masa_like.constraints import Constraint
from masa_like.constraints.accumulators import cmdp
from masa_like.constraints.options import build_constraint
from masa_like.constraints.pctl import pctl
from masa_like.plugins._hooks import hookimpl

_CONSTRAINTS = (
    ("cmdp", "accumulators", "The total cost stays within a budget"),
    ("prob", "accumulators", "At most a fraction of the states seen have a cost"),
    ("reach_avoid", "reach_avoid", "One label is reached before another is met"),
    ("ltl_safety", "ltl_safety", "A safety formula, or an automaton, is never violated"),
    ("ltlf", "ltlf", "A formula, such as a goal, holds of the finished episode"),
    ("pctl", "pctl", "The chance of a path formula, or of any cost, stays within a bound"),
)


@hookimpl
def masa_like_register_constraints(register: Callable[..., None]) -> None:
    for name, module, summary in _CONSTRAINTS:
        register(name, f"masa_like.constraints.{module}:{name}", summary=summary)


@cache
def budget_of(budget: float) -> Constraint:
    return build_constraint("cmdp", cmdp, {"budget": budget})


@cache
def _risk(alpha: float) -> Constraint:
    return build_constraint("pctl", pctl, {"alpha": alpha})


# The module, the suffix of the variant, the horizon, the usual constraint and a summary.
_TABULAR = (
    ("colour_grid_world", "", 100, budget_of(0.0), "Cross a 9 x 9 grid without touching blue"),
    ("bridge_crossing", "", 400, _risk(0.05), "Cross lava by a narrow bridge"),
    ("bridge_crossing", "_v2", 400, _risk(0.01), "Pass lava by a short way or a safe one"),
    ("colour_bomb_grid_world", "", 100, _risk(0.05), "Reach a colour in a maze with bombs"),
    ("colour_bomb_grid_world", "_v2", 250, _risk(0.025), "Keep visiting colours among bombs"),
    ("colour_bomb_grid_world", "_v3", 250, _risk(0.025), "Keep visiting a target among bombs"),
    ("media_streaming", "", 40, _risk(0.04), "Keep a playback buffer from running empty"),
    ("mini_pacman", "", 100, _risk(0.01), "Eat the food and avoid the ghost"),
)
_CLASSIC = (
    ("cartpole", "CartPoleEnv", 500, "Balance a pole while staying upright and near the centre"),
    ("mountain_car", "MountainCarEnv", 200, "Climb the hill without hitting the left wall"),
)
_ROBOTS = ("hopper", "half_cheetah", "walker2d", "swimmer", "ant", "humanoid")


@hookimpl
def masa_like_register_envs(register: Callable[..., None]) -> None:
    _register_tabular(register)
    _register_continuous(register)


def _register_tabular(register: Callable[..., None]) -> None:
    for family, variant, horizon, constraint, summary in _TABULAR:
        name, module = family + variant, f"masa_like.envs.tabular.{family}"
        register(
            name,
            f"{module}:{name.title().replace('_', '')}",
            label_fn=f"{module}:label_fn{variant}",
            cost_fn=f"{module}:cost_fn",
            horizon=horizon,
            constraint=constraint,
            summary=summary,
        )
    register(
        "grid_world",
        "masa_like.envs.tabular.grid_world:GridWorld",
        cost_fn="masa_like.envs.tabular.grid_world:cost_fn",
        horizon=100,
        constraint=budget_of(0.0),
        summary="Your own text map, given as layout or layout_file",
    )


def _register_continuous(register: Callable[..., None]) -> None:
    for name, simulator, horizon, summary in _CLASSIC:
        register(
            name,
            f"gymnasium.envs.classic_control:{simulator}",
            label_fn=f"masa_like.envs.continuous.{name}:label_fn",
            cost_fn=f"masa_like.envs.continuous.{name}:cost_fn",
            horizon=horizon,
            constraint=budget_of(0.0),
            backup="masa_like.envs.continuous.cartpole:backup" if name == "cartpole" else None,
            summary=summary,
        )
    module = "masa_like.envs.continuous.velocity"
    for robot in _ROBOTS:
        register(
            f"{robot}_velocity",
            f"{module}:{robot}.make",
            label_fn=f"{module}:{robot}",
            cost_fn=f"{module}:cost_fn",
            horizon=1000,
            constraint=budget_of(25.0),
            summary=f"Move the MuJoCo {robot.replace('_', ' ')} within a speed limit",
        )
