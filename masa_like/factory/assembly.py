"""The one builder of a stack: for a single environment, a copy of a vector, or a game."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode

from masa_like._checks import keywords, known_keywords, takes_keyword
from masa_like._gym import Env, VectorEnv, is_multiagent, is_wrapped
from masa_like.constraints.by_agent import ByAgent
from masa_like.constraints.named import ConstraintSet
from masa_like.core.array_env import ArrayEnv
from masa_like.core.label_names import needs_label_fn
from masa_like.core.labeller import Signals
from masa_like.errors import InvalidTypeError, InvalidValueError, NoModelError
from masa_like.factory.base_env import make_base, own_label_fn, with_time_limit
from masa_like.labels import LabelFn, no_labels
from masa_like.plugins.entries import EnvEntry, resolve
from masa_like.stack.constraint import constrain
from masa_like.stack.labelled import LabelledEnv
from masa_like.stack.monitors import ConstraintMonitor, RewardMonitor

Wrapper = Callable[[Any], Any]


@dataclass(frozen=True, eq=False, repr=False)
class Parts:
    """The fields of a `Task` that a stack is built from. Building needs no registry."""

    entry: EnvEntry
    constraints: ConstraintSet
    horizon: int | None
    label_fn: LabelFn | None = None
    signals: Signals = field(default_factory=dict)
    env_kwargs: Mapping[str, object] = field(default_factory=dict)
    shield: Any = None
    shield_kwargs: Mapping[str, Any] = field(default_factory=dict)
    wrappers: tuple[Wrapper, ...] = ()
    # The keywords of RecordVideo, or None if nothing is recorded.
    video: Mapping[str, Any] | None = None


def assemble(
    task: Parts,
    several: bool | None = None,
    wrappers: Iterable[Wrapper] | None = None,
    video_suffix: str = "",
) -> Any:
    """Return a new stack.

    Args:
        task: What to build.
        several: Whether it must have several agents, or must not. None takes either.
        wrappers: In place of the task's.
        video_suffix: Follows the prefix of its videos' names.
    """
    env_kwargs = dict(task.env_kwargs)
    wants_images = task.video is not None and env_kwargs.get("render_mode") is None
    if wants_images and takes_keyword(resolve("factory", task.entry.factory), "render_mode"):
        env_kwargs["render_mode"] = "rgb_array"
    base = make_base(task.entry, env_kwargs, several)
    is_game = is_multiagent(base)
    label_fn = own_label_fn(task.entry, base) if task.label_fn is None else task.label_fn
    env = _game(task, base, label_fn) if is_game else _single(task, base, label_fn)
    for wrapper in task.wrappers if wrappers is None else wrappers:
        env = wrapper(env)
        if not (is_multiagent(env) if is_game else isinstance(env, gym.Env)):
            kind = "ParallelEnv" if is_game else "single gymnasium.Env"
            raise InvalidTypeError(
                f"Each of wrappers must return a {kind}, but {wrapper!r} returned {env!r}."
            )
    if task.video is None:
        return env
    from masa_like.video import RecordVideo

    known_keywords("video_kwargs", RecordVideo, task.video)
    settings = dict(task.video)
    if video_suffix:
        settings["name_prefix"] = f"{settings.get('name_prefix', 'rl-video')}{video_suffix}"
    if is_game:
        from masa_like.multiagent.video import RecordGame

        return RecordGame(env, settings)
    return RecordVideo(env, **settings)


def judged_vector(task: Parts, source: VectorEnv, autoreset_mode: AutoresetMode) -> VectorEnv:
    """Return the user's own vector, with a stack around each copy."""
    from masa_like.vector.foreign import JudgedVectorEnv

    readers = [task.label_fn, *task.signals.values()]
    if any("env" in keywords(each) for each in readers if callable(each)):
        raise InvalidTypeError("A vector has no `env` for label_fn or a signal. Read `info`.")
    if task.shield is not None or task.wrappers or task.video is not None or task.env_kwargs:
        raise InvalidTypeError(
            "A vector that is already made takes no shield, wrappers, video or env_kwargs. Pass "
            "the name of one environment, or a function that makes one."
        )
    if is_wrapped(source, gym.wrappers.vector.NormalizeObservation):
        raise InvalidValueError(
            "The rules would see standardised observations. Put NormalizeObservation around what "
            "make_vec_env returns."
        )
    if task.horizon is None:
        raise InvalidTypeError("The vector has no usual horizon. Pass horizon=, a step limit.")
    around = partial(_single, task, label_fn=task.label_fn)
    return JudgedVectorEnv(source, around, task.horizon, autoreset_mode)


def _single(task: Parts, base: Env, label_fn: LabelFn | None) -> Env:
    # Its factory may not have taken a render mode.
    is_blind = task.video is not None and base.render_mode is None
    if is_blind and "rgb_array" in base.metadata.get("render_modes", ()):
        base.unwrapped.render_mode = "rgb_array"
    limited = with_time_limit(base, task.horizon, task.entry, task.env_kwargs)
    if label_fn is None and needs_label_fn(task.constraints, task.signals):
        raise InvalidTypeError(
            f"{task.entry.name} has no labels of its own. Pass label_fn=, a function from an "
            "observation to a set of strings."
        )
    for given in (label_fn, *(part.cost_fn for part in task.constraints.parts)):
        if isinstance(given, ByAgent):
            given.refuse()
    labelled = LabelledEnv(limited, no_labels if label_fn is None else label_fn, dict(task.signals))
    constrained = constrain(labelled, task.constraints)
    constrained._own_task = task
    env = RewardMonitor(ConstraintMonitor(constrained))
    if task.shield is None:
        return env
    from masa_like.shields import Shield

    known_keywords("shield_kwargs", Shield, task.shield_kwargs)
    own = type(base.unwrapped) if isinstance(base.unwrapped, ArrayEnv) else ArrayEnv
    backup, rule = task.entry.backup or own.backup, task.entry.shield_rule or own.shield_rule
    supplied = {"default_backup": backup, "rule": rule}
    return Shield(env, task.shield, **{**supplied, **task.shield_kwargs})


def _game(task: Parts, base: Any, label_fn: LabelFn | None) -> Any:
    from masa_like.multiagent.lineup import line_up
    from masa_like.multiagent.stack import ConstrainedGame

    if task.shield is not None:
        raise NoModelError(
            "There are no shields for several agents yet. Train under LagrangianWrapper, and "
            "judge the policies with evaluate()."
        )
    # PettingZoo's own environments keep their step limit under this name.
    horizon = task.horizon or getattr(base.unwrapped, "max_cycles", None)
    if horizon is None:
        raise InvalidTypeError(
            f"{task.entry.name} has no usual horizon. Pass horizon=, a step limit."
        )
    lineup = line_up(base.possible_agents, task.constraints, label_fn, task.signals)
    return ConstrainedGame(base, lineup, horizon, task)
