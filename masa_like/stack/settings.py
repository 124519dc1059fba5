"""The attributes of a wrapper that name a part of its task, which is frozen."""

from collections.abc import Callable
from typing import Any, NoReturn

from masa_like.errors import FixedSettingError

# The keywords of `make_env`, with the built-in constraints' options. `name` is left out, as users
# give their environments one.
KEYWORDS = (
    *("constraint", "constraint_kwargs", "env_kwargs", "horizon", "known_labels", "signals"),
    *("record_video", "record_video_episode_trigger", "video_folder", "video_kwargs"),
    *("shield", "shield_kwargs", "wrappers", "cost_fn", "label_fn"),
    *("alpha", "avoid_label", "budget", "cost_key", "cost_when", "dfa", "dt", "formula"),
    *("max_step_cost", "obs_type", "on_termination", "reach_label", "sticky_cost"),
)
# Every layer of ours shows these.
SHOWN = ("_constraint", "bounds", "cost_fn", "label_fn", "task")


def refuse_change(name: str) -> NoReturn:
    raise FixedSettingError(
        f"Setting {name} here would change nothing, as the task is fixed when the stack is "
        f"made. Pass it to make_env, or make a new environment from task.replace({name}=...)."
    )


def frozen(owner: type, read: Callable[[Any, str], object]) -> None:
    """Make it an error to assign a part of the task on our own subclasses of `owner`.

    A user's subclass may keep anything under these names. For the rest, `read` gives the value.
    """

    def attribute(name: str) -> property:
        def get(self: object) -> object:
            try:
                return object.__getattribute__(self, f"_own_{name}")
            except AttributeError:
                return read(self, name)

        def assign(self: object, value: object) -> None:
            if type(self).__module__.startswith("masa_like."):
                refuse_change(name)
            setattr(self, f"_own_{name}", value)

        return property(get, assign)

    for name in {*KEYWORDS, *SHOWN}:
        setattr(owner, name, attribute(name))


def absent(layer: object, name: str) -> NoReturn:
    raise AttributeError(f"{type(layer).__name__!r} object has no attribute {name!r}")
