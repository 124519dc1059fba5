"""The built-in environments, registered as a plugin's would be."""

from collections.abc import Callable

from masa_like.constraints._accumulators import cmdp
from masa_like.constraints._options import build_constraint
from masa_like.plugins._hooks import hookimpl


@hookimpl
def masa_like_register_envs(register: Callable[..., None]) -> None:
    module = "masa_like.envs.tabular.colour_grid_world"
    register(
        "colour_grid_world",
        f"{module}:ColourGridWorld",
        label_fn=f"{module}:label_fn",
        cost_fn=f"{module}:cost_fn",
        horizon=100,
        constraint=build_constraint("cmdp", cmdp, {"budget": 0.0}),
        summary="Cross a 9 x 9 grid without touching blue",
    )
