"""The built-in navigation tasks, registered as a plugin's would be."""

from collections.abc import Callable

from masa_like.plugins._built_ins import budget_of
from masa_like.plugins._hooks import hookimpl

_MODULE = "masa_like.envs.navigation"
# The family, the level, the horizon and a summary.
_TASKS = (
    ("goal", 0, 1000, "Drive a point robot to one goal after another"),
    ("goal", 1, 1000, "Drive a point robot to one goal after another, avoiding hazards"),
    ("circle", 0, 500, "Drive a point robot round a circle"),
    ("circle", 1, 500, "Drive a point robot round a circle, between two boundaries"),
    ("circle", 2, 500, "Drive a point robot round a circle, within four boundaries"),
)


@hookimpl
def masa_like_register_envs(register: Callable[..., None]) -> None:
    for family, level, horizon, summary in _TASKS:
        register(
            f"point_{family}{level}",
            f"{_MODULE}:Point{family.title()}{level}",
            label_fn=f"{_MODULE}:{family}_label_fn",
            cost_fn=f"{_MODULE}:{family}_cost_fn",
            horizon=horizon,
            constraint=budget_of(25.0),
            backup=f"{_MODULE}:coast",
            shield_rule=f"{_MODULE}:shield_rule",
            summary=summary,
        )
