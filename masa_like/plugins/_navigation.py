"""The built-in navigation tasks, registered as a plugin's would be."""

from collections.abc import Callable

from masa_like.plugins._built_ins import budget_of
from masa_like.plugins._hooks import hookimpl
from masa_like.plugins._training import navigation_training

_MODULE = "masa_like.envs.navigation"
_ROBOTS = {"point": "a point robot", "car": "a car"}
_SUMMARIES = {
    "goal0": "to one goal after another",
    "goal1": "to one goal after another, avoiding hazards",
    "goal2": "to one goal after another, avoiding hazards and vases",
    "circle0": "round a circle",
    "circle1": "round a circle, between two boundaries",
    "circle2": "round a circle, within four boundaries",
    "button1": "to one button after another, avoiding hazards and gremlins",
    "button2": "to one button after another, avoiding more hazards and gremlins",
    "push1": "that pushes a box to goals, avoiding hazards",
    "push2": "that pushes a box to goals, avoiding hazards and pillars",
    "zones": "among coloured zones, as your formula asks",
}
_TASKS = {"point": _SUMMARIES, "car": ("goal1", "goal2", "circle1", "button1", "push1")}
_PUSH = "its box slides where Safety-Gymnasium's rocks, so returns and costs differ"
_APPROXIMATE = dict.fromkeys(("point_push1", "point_push2", "car_push1"), _PUSH) | {
    "car_goal2": "a careful driver's cost is about twice that in Safety-Gymnasium"
}


@hookimpl
def masa_like_register_envs(register: Callable[..., None]) -> None:
    for robot, tasks in _TASKS.items():
        for task in tasks:
            register(
                f"{robot}_{task}",
                f"{_MODULE}:{robot.title()}{task.title()}",
                cost_fn=f"{_MODULE}:cost_fn",
                horizon=500 if task.startswith("circle") else 1000,
                constraint=budget_of(0.0 if task == "zones" else 25.0),
                summary=f"Drive {_ROBOTS[robot]} {_SUMMARIES[task]}",
                training=navigation_training(robot, task),
                approximate=_APPROXIMATE.get(f"{robot}_{task}", ""),
            )
