"""A user's own filter, counted and shown as a shield."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from masa_like._arrays import Flags
from masa_like._checks import function
from masa_like._gym import Action, Space
from masa_like.core.actions import as_action, copied, every_action
from masa_like.core.shield_rule import ShieldRule


@dataclass(frozen=True)
class ActionFilter:
    """A value for `shield=` that runs your own rule, such as a barrier filter. It has no guarantee.

    Args:
        fn: `fn(obs, action)` returns the action to run. It may be given as "module:name".

    Examples:
        >>> from masa_like import make_env
        >>> env = make_env("cartpole", shield=ActionFilter(lambda obs, action: 1))
        >>> _ = env.reset(seed=0)
        >>> shield = env.step(0)[4]["shield"]
        >>> shield["executed"], shield["intervened"], shield["certified"]
        (1, True, False)
    """

    fn: Callable[[Any, Any], Any] | str

    def __post_init__(self) -> None:
        function("ActionFilter's fn", self.fn)


class Filtering(ShieldRule):
    """Runs an `ActionFilter` in one environment."""

    caveat = "An ActionFilter gives no guarantee, so no step is certified."
    summary = "ActionFilter"

    def __init__(self, given: ActionFilter, actions: Space) -> None:
        super().__init__(None)
        self._fn, self._actions = function("ActionFilter's fn", given.fn), actions

    def filter(self, copies: object, proposed: Action) -> Action:
        # A filter that edits its argument in place must still count as intervening.
        answer = self._fn(self.observation, copied(proposed))
        return as_action(self._actions, answer, "ActionFilter's action")

    def mask(self, copies: object) -> Flags:
        return np.array(
            [self.filter(0, action) == action for action in every_action(self._actions)]
        )
