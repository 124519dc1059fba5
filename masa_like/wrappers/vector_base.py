"""The base of our wrappers of Gymnasium vectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorWrapper

from masa_like._arrays import Flags
from masa_like._gym import ResetOptions, VectorEnv, layers
from masa_like.errors import InvalidValueError
from masa_like.stack.settings import SHOWN, absent, frozen


class CopiesWrapper(VectorWrapper):
    """Passes on what our vectors offer beyond Gymnasium's, and knows which copies begin an episode.

    Attributes:
        autoreset_mode: That of the vector. TorchRL reads it.
        settable: The attributes that `set_attr` sets on this wrapper, for all copies at once.
        restarting: The copies that the next step resets, under next-step autoreset.
    """

    settable: Sequence[str] = ()

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        self.autoreset_mode = AutoresetMode(env.metadata["autoreset_mode"])
        self.every = np.ones(env.num_envs, np.bool_)
        self.restarting = ~self.every

    def note_reset(self, options: ResetOptions) -> Flags:
        """Return the copies that a reset is for. Ask first, as Gymnasium's vectors take it out."""
        mask: Flags = (options or {}).get("reset_mask", self.every)
        self.restarting = self.restarting & ~np.asarray(mask, np.bool_)
        return mask

    def note_step(self, ended: Flags) -> Flags:
        """Return the copies that the step which just came has reset."""
        restarted = self.restarting
        if self.autoreset_mode is AutoresetMode.NEXT_STEP:
            self.restarting = ended
        return restarted

    def action_masks(self) -> Flags:
        """Return which actions the shield would let pass now, as [copy, action]."""
        masks: Flags = self.unwrapped.action_masks()  # type: ignore[attr-defined]
        return masks

    def has_attr(self, name: str) -> bool:
        return name in self.settable or copies_have(self.env, name)

    def get_attr(self, name: str) -> tuple[object, ...]:
        """Return each copy's value of an attribute."""
        if name in self.settable:
            return (getattr(self, name),) * self.num_envs
        return tuple(copies_of(self.env).get_attr(name))

    def set_attr(self, name: str, values: object) -> None:
        """Set an attribute for the copies."""
        if name not in self.settable:
            copies_of(self.env).set_attr(name, values)
            return
        each = values if isinstance(values, list | tuple) else [values]
        if any(value != each[0] for value in each):
            raise InvalidValueError(f"These copies share one {name}. Give one, or use mode='sync'.")
        setattr(self, name, each[0])


def _of_the_vector(wrapper: CopiesWrapper, name: str) -> object:
    return getattr(wrapper.unwrapped, name) if name in SHOWN else absent(wrapper, name)


frozen(CopiesWrapper, _of_the_vector)


def copies_of(vector: object) -> Any:
    """Return the outermost layer of a vector that reaches its copies."""
    return next(layer for layer in layers(vector) if hasattr(type(layer), "get_attr"))


def copies_have(vector: object, name: str) -> bool:
    """Return whether every copy has an attribute. A worker dies if asked for one that it lacks."""
    inner = next((x for x in layers(vector) if hasattr(type(x), "get_attr")), None)
    if inner is None or hasattr(inner, "has_attr"):
        return inner is not None and bool(inner.has_attr(name))
    return all(inner.call("has_wrapper_attr", name))
