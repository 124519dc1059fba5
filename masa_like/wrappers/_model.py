"""The finite model behind a stack, where one truly describes it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import gymnasium as gym

from masa_like.errors import USE_EVALUATE, NoModelError
from masa_like.labels import as_labels
from masa_like.models import TabularMDP
from masa_like.models.labelling import Labelling
from masa_like.wrappers._labelled import LabelledEnv
from masa_like.wrappers.base import Env, layers

_Result = TypeVar("_Result")

# These leave observations, actions, rewards and termination as they are.
_NEUTRAL_STEPS = (
    gym.Wrapper,
    gym.wrappers.HumanRendering,
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.RenderCollection,
    gym.wrappers.TimeLimit,
)


def is_neutral(wrapper: Env) -> bool:
    """Return whether a wrapper is known to leave the dynamics alone, but for a time limit."""
    from masa_like.wrappers._time_limit import TimeLimit

    cls = type(wrapper)
    known = (*_NEUTRAL_STEPS, TimeLimit)
    return any((cls.step, cls.reset) == (other.step, other.reset) for other in known)


def base_model(env: Env) -> TabularMDP:
    """Return the model of the unwrapped environment, with that model's own labels."""
    from masa_like.envs.model_of import model_of

    return model_of(env.unwrapped)


def labelled_model(labelled: LabelledEnv) -> TabularMDP:
    """Return the model of what `labelled` wraps, with the labels that `labelled` gives."""
    model = base_model(labelled)
    for layer in layers(labelled.env):
        if layer is labelled.unwrapped:
            break
        require_neutral(layer)
    if labelled._context:
        raise NoModelError(
            f"label_fn reads {' and '.join(labelled._context)}, but a model's labels depend on "
            f"the observation alone. {USE_EVALUATE}"
        )
    label_fn = labelled.label_fn
    if label_fn == model._labelling:
        return model
    table = tabulated("label_fn", label_fn, model._observations.tolist(), as_labels)
    return replace(model, _labelling=Labelling(table, getattr(label_fn, "names", ())))


def tabulated(
    what: str, function: Callable[[Any], Any], inputs: Sequence[Any], read: Callable[[Any], _Result]
) -> list[_Result]:
    """Return a user's function as a table, unless one answer cannot stand for all its answers."""
    from masa_like.wrappers._randomness import Generators

    generators = Generators(function)
    before = generators.fingerprint()
    table = [read(function(each)) for each in inputs]
    between = generators.fingerprint()
    again = [read(function(each)) for each in reversed(inputs)]
    # A draw in one pass alone is another thread's.
    if before != between != generators.fingerprint() or table != again[::-1]:
        raise NoModelError(
            f"{what} is random or has a memory, so no finite model describes it. {USE_EVALUATE}"
        )
    return table


def require_neutral(wrapper: Env) -> None:
    if not is_neutral(wrapper):
        raise NoModelError(
            f"The wrapper {type(wrapper).__name__} may change what the environment does, so the "
            f"finite model may not describe it. {USE_EVALUATE}"
        )
