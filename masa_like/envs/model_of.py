"""Finding the finite model of an unwrapped environment."""

from types import MethodType

from masa_like._gym import Env
from masa_like.envs._tabular_env import TabularEnv
from masa_like.errors import USE_EVALUATE, NoModelError
from masa_like.models import TabularMDP


def model_of(base: Env) -> TabularMDP:
    """Return the model that an unwrapped environment has as `.model`, or in its table `P`."""
    model = getattr(base, "model", None)
    if isinstance(model, TabularMDP):
        if isinstance(base, TabularEnv):
            _require_methods_of(TabularEnv, base)
        return model
    if hasattr(base, "P"):
        from masa_like.envs._toy_text import TOY_TEXT, toy_text_model

        for cls in TOY_TEXT:
            if isinstance(base, cls):
                _require_methods_of(cls, base)
                return toy_text_model(base)
    raise NoModelError(f"{type(base).__name__} has no finite model. {USE_EVALUATE}")


def _require_methods_of(cls: type, base: Env) -> None:
    for name in ("step", "reset"):
        # Read off the instance, on which a method can be replaced too.
        if getattr(base, name) != MethodType(getattr(cls, name), base):
            raise NoModelError(
                f"{type(base).__name__} overrides {name}, so the finite model that it inherits "
                f"may not describe it. {USE_EVALUATE}"
            )
