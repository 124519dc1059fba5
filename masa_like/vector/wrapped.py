"""The batched mode with `wrappers=`."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import islice
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from masa_like._arrays import Flags, object_array
from masa_like._gym import Env, ResetOptions, ResetResult, VectorEnv, layers
from masa_like.batch.writer import Rows
from masa_like.core.infos import InfoDict
from masa_like.envs import TabularEnv
from masa_like.errors import InvalidValueError, NoModelError
from masa_like.vector._stages import STAGES
from masa_like.vector.batched import BatchedVectorEnv, unbatched
from masa_like.vector.rows import merged_infos, merged_rows
from masa_like.vector.values import seeds_for
from masa_like.wrappers.settings import FixedTask
from masa_like.wrappers.snapshots import snapshot
from masa_like.wrappers.stack import Match, StackView

# What the stack inside the wrappers can answer without ever being stepped.
_STATIC = {
    *("_constraint", "_info_reader", "action_space", "bounds", "cost_fn", "label_fn", "metadata"),
    *("observation_space", "render", "render_mode", "spec"),
}


class WrappedBatch(FixedTask, VectorEnv):
    """A `BatchedVectorEnv` under the batched forms of our wrappers, as if each copy had its own.

    `envs`, `call`, `get_attr` and `set_attr` reach those wrappers as in a `SyncVectorEnv`.

    Args:
        env: One copy with its wrappers. It is never stepped, and is closed with this.
        build: Makes another such copy.
        wrappers: What made its outermost layers.
        num_envs: The number of copies.
        autoreset_mode: When a copy whose episode ended is reset.
        match: How much of `env` the engine must reproduce.
    """

    copy, observation_mode = True, "same"

    def __init__(
        self,
        env: Env,
        build: Callable[[], Env],
        wrappers: Sequence[Callable[[Env], Env]],
        num_envs: int,
        autoreset_mode: AutoresetMode,
        match: Match,
    ) -> None:
        # Gymnasium 1.2 closes a vector when it is collected, and `env` may go on to a sync one.
        self.closed = True
        classes = [each.func if isinstance(each, partial) else each for each in wrappers]
        for cls in classes:
            if not isinstance(cls, type) or cls not in STAGES:
                raise NoModelError(
                    f"Of wrappers=, {getattr(cls, '__name__', cls)} applies to single environments."
                    " Only masa_like's own are batched, given as a class or a functools.partial."
                )
        *singles, self._inside = islice(layers(env), len(wrappers) + 1)
        if list(map(type, reversed(singles))) != classes:
            raise NoModelError("Only single environments render.")
        spec = StackView(self._inside).spec
        # Programs that leave the mode to "auto" rely on their functions being called each step.
        if match is Match.INFOS and not spec.is_fixed_on(env.unwrapped):
            raise NoModelError("A table would not follow changes in the user's own functions.")
        self._labeller, self._label_fn = spec.labeller, spec.labeller.label_fn
        self._single, self._singles, self._wrappers = env, singles[::-1], wrappers
        # A same-step autoreset is a step and then a masked reset, which `step` puts together.
        same_step = autoreset_mode is AutoresetMode.SAME_STEP
        inner_mode = AutoresetMode.DISABLED if same_step else autoreset_mode
        self._batch = BatchedVectorEnv(self._inside, num_envs, inner_mode, match)
        self._stages: list[Any] = [self._batch]
        for single in self._singles:
            self._stages.append(STAGES[type(single)](self._stages[-1], single))
        self._shown: Any = None
        self._stacks: list[Env] = []
        self._seeds = seeds_for(self._batch.np_random_seed, num_envs)
        self.env_fns = [build] * num_envs
        self.num_envs, self.autoreset_mode = num_envs, autoreset_mode
        self.metadata = {**env.metadata, "autoreset_mode": autoreset_mode}
        self.single_observation_space = env.observation_space
        self.single_action_space = env.action_space
        self.observation_space = batch_space(env.observation_space, num_envs)
        self.action_space = self._batch.action_space
        self.bounds = dict(self._batch._info_reader.bounds)
        self.action_masks = self._batch.action_masks
        self.closed = False

    @property  # type: ignore[misc]
    def np_random(self) -> tuple[np.random.Generator, ...]:  # type: ignore[override]
        """The one generator that all copies draw from, once for each."""
        return (self._batch.np_random,) * self.num_envs

    @property
    def np_random_seed(self) -> tuple[int | None, ...]:  # type: ignore[override]
        """Each copy's part of the last seed."""
        return tuple(self._seeds)

    def reset(self, *, seed: Any = None, options: ResetOptions = None) -> ResetResult:
        obs, infos = self._stages[-1].reset(seed=seed, options=options)
        if seed is not None:
            self._seeds = seeds_for(seed, self.num_envs)
        if self._shown is not None and "reset_mask" in (options or {}):
            obs = merged_rows(options["reset_mask"], obs, self._shown)  # type: ignore[index]
        self._shown = snapshot(obs)
        return obs, infos

    def step(self, actions: Any) -> tuple[Any, Any, Flags, Flags, InfoDict]:
        if self._labeller.label_fn is not self._label_fn:  # It was set through `envs`.
            raise InvalidValueError(_needs_sync("set", "label_fn"))
        obs, rewards, terminated, truncated, infos = self._stages[-1].step(actions)
        self._shown = snapshot(obs)
        ended = terminated | truncated
        if self.autoreset_mode is AutoresetMode.SAME_STEP and ended.any():
            last = np.where(ended, object_array(unbatched(obs)), None)  # type: ignore[call-overload]
            final = Rows(ended).masked(final_obs=last, final_info=merged_infos(ended, infos, {}))
            obs, firsts = self.reset(options={"reset_mask": ended})
            infos = merged_infos(ended, firsts, infos) | final
        return obs, rewards, terminated, truncated, infos

    def render(self) -> tuple[Any, ...]:
        """Return no frames, as a sync vector does without a `render_mode`."""
        return self.call("render")

    def close_extras(self, **_: Any) -> None:
        self._single.close()

    @property
    def envs(self) -> list[Env]:
        """Each copy's own wrappers, around one stack that is never stepped."""
        return self._reach("env")

    def _reach(self, name: str) -> list[Env]:
        """Return each copy's stack, with the wrappers that have this attribute in charge."""
        self._stacks = self._stacks or [
            reduce(lambda env, wrapper: wrapper(env), self._wrappers, self._inside)
            for _ in range(self.num_envs)
        ]
        for depth, single in enumerate(reversed(self._singles)):
            stage = self._stages[-1 - depth]
            if hasattr(single, name) and getattr(stage, "heirs", None) == []:
                stage.hand_over([list(layers(stack))[depth] for stack in self._stacks])
        return self._stacks

    def has_attr(self, name: str) -> bool:
        """Return whether the copies have an attribute."""
        # Only the copies' own wrappers, if there are any yet, have what a program added.
        return (self._stacks or [self._single])[0].has_wrapper_attr(name)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Return each copy's attribute. As in Gymnasium's vectors, a method is called."""
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of the wrappers: to one value, or to a list with one for each copy."""
        values = values if isinstance(values, list | tuple) else [values] * self.num_envs
        if len(values) != self.num_envs:
            raise InvalidValueError(f"Give one value, or {self.num_envs}, not {len(values)}.")
        for copy, value in enumerate(values):
            self.call_copy(copy, "set_wrapper_attr", name, value)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each copy, or return an attribute that is not one."""
        return tuple(self.call_copy(copy, name, *args, **kwargs) for copy in range(self.num_envs))

    def call_copy(self, copy: int, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Do what `call` does, for one copy."""
        if name == "has_wrapper_attr":
            return self.has_attr(*args, **kwargs)
        if name == "set_wrapper_attr":
            if self._inside.has_wrapper_attr(args[0]) and not self._is_of_wrappers(args[0]):
                raise InvalidValueError(_needs_sync("set", args[0]))
            return self._reach(args[0])[copy].set_wrapper_attr(*args, **kwargs)
        if name == "get_wrapper_attr":
            return self._attribute(copy, *args, **kwargs)
        value = self._attribute(copy, name)
        return value(*args, **kwargs) if callable(value) else value

    def _attribute(self, copy: int, name: str) -> Any:
        is_added = self.has_attr(name) and not self._single.has_wrapper_attr(name)
        if is_added or self._is_of_wrappers(name):
            return self._reach(name)[copy].get_wrapper_attr(name)
        value = self._single.get_wrapper_attr(name)
        if name == "action_masks":
            return lambda: self.action_masks()[copy]
        if name == "np_random_seed":
            return self._seeds[copy]
        # All that a step changes in a TabularEnv is private, but for its generator.
        is_data = not (callable(value) or name.startswith(("_", "np_random", "unwrapped", "env")))
        if name in _STATIC or (is_data and isinstance(self._inside.unwrapped, TabularEnv)):
            return value
        raise InvalidValueError(_needs_sync("read", name))

    def _is_of_wrappers(self, name: str) -> bool:
        return not hasattr(self._inside, name) and any(hasattr(x, name) for x in self._singles)


def _needs_sync(verb: str, name: str) -> str:
    return (
        f"The batched mode cannot {verb} {name!r} of single copies, as they exist only as arrays. "
        "Pass a part of the task to make_vec_env, and for anything else use mode='sync'."
    )
