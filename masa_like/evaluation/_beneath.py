"""Counting what happens under the labels, where no rule sees it."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import partial
from typing import Any

from gymnasium import spaces

from masa_like._gym import Action, Env, Observation, Space, layers, watching
from masa_like.constraints.monitor import Info
from masa_like.core.doubts import REFUSALS
from masa_like.core.labeller import Labeller
from masa_like.core.snapshots import snapshot
from masa_like.evaluation._workers import outline
from masa_like.stack.base import Effect, effect_of

_Call = Callable[..., Any]


@contextmanager
def counting(env: Any, labellers: Mapping[Any, Labeller], counts: Counter[str]) -> Iterator[None]:
    """Within the block, count what the wrappers of `env` keep from the labels around it.

    Args:
        env: What the labels are put on: a single environment, or a game.
        labellers: A game's by agent, or the only one under the key None.
        counts: Gets the hidden "steps" and "resets" of the base environment, and the "states"
            that would have other labels without the wrappers.
    """
    is_game = None not in labellers
    # What a base environment holds is its own affair, as are the turns of a turn-based game.
    found = [each for each in layers(env) if not hasattr(each, "agent_iter")]
    depth = next((at for at, x in enumerate(found) if x is env.unwrapped), len(found) - 1)
    wrappers, base = found[:depth], found[depth]
    if not wrappers or (not is_game and all(effect_of(x) is Effect.NEUTRAL for x in wrappers)):
        yield
        return

    def forms(layer: Any) -> list[object]:
        space = layer.observation_space
        return [_form(space(agent) if is_game else space) for agent in labellers]

    # The innermost layer whose observations the rules could be meant for.
    source = next(x for x in (base, *wrappers[::-1]) if forms(x) == forms(env))
    twins = {agent: _Twins(each, base, agent) for agent, each in labellers.items()}
    calls, last, sent = Counter[str](), list[Observation](), list[Action]()
    # Under a wrapper that rescales them, actions keep their form but not their values.
    alike = not is_game and _form(env.action_space) == _form(base.action_space)

    # Functions, as a shield that looks ahead would copy an object along with the layers.
    def on_base(kind: str, call: _Call, *args: object, **named: object) -> object:
        # A reset may settle by calling its own step, as LunarLander's does.
        calls[kind] += not calls["depth"] or kind == "resets"
        if alike and kind == "steps" and args and not calls["depth"]:
            sent[:] = [snapshot(args[0])]
        calls["depth"] += 1
        result = call(*args, **named)
        calls["depth"] -= 1
        return result

    def on_source(call: _Call, *args: object, **named: object) -> object:
        result = call(*args, **named)
        if isinstance(result, tuple) and isinstance(result[-1], dict):  # Not the old Gym's reset.
            last[:] = snapshot(result[0]), snapshot(result[-1])
        return result

    def on_env(kind: str, call: _Call, *args: object, **named: object) -> object:
        calls.clear()
        last.clear()
        sent.clear()
        action: Action = snapshot(args[0]) if args and kind == "steps" else None
        result = call(*args, **named)
        counts["steps"] += max(calls["steps"] - (kind == "steps"), 0)
        counts["resets"] += calls["resets"] if kind == "steps" else 0
        for agent, twin in twins.items() if last else ():
            values: list[Action] = [
                action or {} if is_game else action,
                result[0],
                result[-1],
                *last,
            ]
            if not is_game:
                counts["states"] += twin.differ(*values, *sent[: kind == "steps"])
            elif agent in result[0] and agent in last[0]:
                counts["states"] += twin.differ(*(each.get(agent) for each in values))
        return result

    with ExitStack() as watches:
        for method, kind in (("step", "steps"), ("reset", "resets")):
            watches.enter_context(watching(base, method, partial(on_base, kind)))
            watches.enter_context(watching(source, method, on_source))
            watches.enter_context(watching(env, method, partial(on_env, kind)))
        yield


class _Twins:
    """Two copies of a labeller: for what the wrappers give, and for what they were given."""

    def __init__(self, labeller: Labeller, base: Env, agent: Hashable) -> None:
        self._outer, self._inner, self._where = copy(labeller), copy(labeller), (base, agent)
        inputs = {*labeller.context, *getattr(labeller.conditions, "inputs", ())}
        self._reads_action = "action" in inputs
        self._reads_info = bool(inputs - {"obs", "action", "env", "agent"})

    def differ(
        self,
        action: Action,
        obs: Observation,
        info: Info,
        own_obs: Observation,
        own_info: Info,
        sent: Action = None,
    ) -> bool:
        own_action = sent if sent is not None and self._reads_action else action
        info = info or {}
        unchanged = {**info, **(own_info or {})} if self._reads_info else info
        one, other = ([obs, info], [own_obs, unchanged]) if self._reads_info else (obs, own_obs)
        if self._reads_action:
            one, other = [one, action], [other, own_action]
        if outline(one, whole=True).tobytes() == outline(other, whole=True).tobytes():
            return False
        try:
            shown = self._outer.labels(obs, action, info, *self._where)
            return shown != self._inner.labels(own_obs, own_action, unchanged, *self._where)
        except REFUSALS:
            return False  # The rules cannot read these, so they are meant for the wrapper's.


def _form(space: Space) -> object:
    if isinstance(space, spaces.Dict):
        return {key: _form(each) for key, each in space.items()}
    return list(map(_form, space)) if isinstance(space, spaces.Tuple) else space.shape
