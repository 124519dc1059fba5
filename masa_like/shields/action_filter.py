"""A user's own filter, counted and shown as a shield."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from pickle import PickleError
from weakref import WeakValueDictionary

import gymnasium as gym
import numpy as np

from masa_like._arrays import Flags
from masa_like._checks import function
from masa_like._gym import Action, Env, Observation, layers
from masa_like.core.actions import as_action, copied, every_action, same
from masa_like.core.randomness import Generators
from masa_like.core.shield_rule import ShieldRule
from masa_like.errors import InvalidTypeError

_Filter = Callable[[Observation, Action], Action]
_STEPS_CHECKED = 100


@dataclass(frozen=True)
class ActionFilter:
    """A value for `shield=` that runs your own rule, such as a barrier filter. It has no guarantee.

    Args:
        fn: `fn(obs, action)` returns the action to run. It may be given as "module:name". One with
            a memory must be an object, whose `reset()` is called before each episode. The first
            environment uses it, and any other a deep copy.

    Examples:
        >>> from masa_like import make_env
        >>> env = make_env("cartpole", shield=ActionFilter(lambda obs, action: 1))
        >>> _ = env.reset(seed=0)
        >>> shield = env.step(0)[4]["shield"]
        >>> shield["executed"], shield["intervened"], shield["certified"]
        (1, True, False)
    """

    fn: _Filter | str

    def __post_init__(self) -> None:
        function("ActionFilter's fn", self.fn)


class Filtering(ShieldRule):
    """Runs an `ActionFilter` in one environment."""

    caveat = "An ActionFilter gives no guarantee, so no step is certified."
    summary = "ActionFilter"

    def __init__(self, given: ActionFilter, env: Env) -> None:
        super().__init__(None)
        self._env, fn = env, function("ActionFilter's fn", given.fn)
        is_first = _USERS.setdefault(id(_holder(fn)), self) is self
        self.source = self._fn = fn if is_first else self._copy_of(fn)
        # A function cannot be copied, so it must show that it has no memory to share.
        self._checks_left = (
            0 if is_first or _holder(self._fn) is not _holder(fn) else _STEPS_CHECKED
        )

    def start(self, copies: object, states: object, chosen: bool) -> None:
        holder = _holder(self._fn)
        if hasattr(holder, "reset") and not isinstance(holder, gym.Env):
            holder.reset()

    def filter(self, copies: object, proposed: Action) -> Action:
        if self._checks_left:
            self._checks_left -= 1
            self._previews([proposed])
        return self._ask(self._fn, proposed)

    def mask(self, copies: object) -> Flags:
        actions = every_action(self._env.action_space)
        return np.equal(self._previews(actions), actions)

    @cached_property
    def _generators(self) -> Generators:
        return Generators(self._fn)

    def _previews(self, actions: Sequence[Action]) -> list[Action]:
        """Return the answer to each action, and leave the filter as it was."""
        rounds = []
        for _ in range(2):
            with self._generators.restored():
                rounds.append([self._ask(self._copy_of(self._fn), each) for each in actions])
        if not all(map(same, *rounds)):
            raise InvalidTypeError(
                "The ActionFilter has a memory that cannot be copied, so a mask or another "
                "environment would change it. Keep it in the attributes of an object that has "
                "__call__ and reset."
            )
        return rounds[0]

    def _ask(self, fn: _Filter, proposed: Action) -> Action:
        # A filter that edits its argument in place must still count as intervening.
        answer = fn(self.observation, copied(proposed))
        return as_action(self._env.action_space, answer, "ActionFilter's action")

    def _copy_of(self, fn: _Filter) -> _Filter:
        try:
            return deepcopy(fn, {id(layer): layer for layer in layers(self._env)})
        except (TypeError, ValueError, RuntimeError, PickleError) as error:
            raise InvalidTypeError(
                f"Masks, and each further environment, need a copy of the ActionFilter: {error}. "
                "Give it a __deepcopy__, or if it has no memory, call it from a plain function."
            ) from error


def _holder(fn: object) -> object:
    """Return the object that has a filter's memory."""
    while isinstance(fn, partial):
        fn = fn.func
    return getattr(fn, "__self__", fn)


# Which environment uses a filter itself, by the id of its holder.
_USERS: WeakValueDictionary[int, Filtering] = WeakValueDictionary()
