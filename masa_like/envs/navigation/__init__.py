"""The Point tasks of Safety-Gymnasium 1.0.0 (Ji et al., 2023), without MuJoCo."""

from masa_like.envs.navigation._env import (
    PointCircle0,
    PointCircle1,
    PointCircle2,
    PointEnv,
    PointGoal0,
    PointGoal1,
)
from masa_like.envs.navigation._labels import (
    circle_cost_fn,
    circle_label_fn,
    goal_cost_fn,
    goal_label_fn,
)
from masa_like.envs.navigation._policies import coast, seek_goal
from masa_like.envs.navigation._shield import shield_rule

__all__ = [
    "PointCircle0",
    "PointCircle1",
    "PointCircle2",
    "PointEnv",
    "PointGoal0",
    "PointGoal1",
    "circle_cost_fn",
    "circle_label_fn",
    "coast",
    "goal_cost_fn",
    "goal_label_fn",
    "seek_goal",
    "shield_rule",
]
