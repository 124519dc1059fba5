"""The vector environment over the array engine."""

from collections.abc import Iterable, Sequence

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from masa_like._arrays import EVERY, Flags, Floats, object_array, row
from masa_like._checks import scalar
from masa_like._gym import Env, Observation, ResetOptions, VectorEnv
from masa_like.batch.writer import InfoWriter, Rows
from masa_like.core.actions import every_action, same
from masa_like.core.array_env import ArrayEnv
from masa_like.core.infos import InfoDict
from masa_like.envs import TabularEnv
from masa_like.errors import InvalidValueError, ResetNeededError
from masa_like.stack.scan import Match, Stack
from masa_like.stack.settings import KEYWORDS, SHOWN, absent, frozen, refuse_change
from masa_like.wrappers.copies import seeds_for

DISABLED_FIX = (
    "Autoreset is disabled, and a copy's episode has ended. Reset such copies first, with "
    "reset(options={'reset_mask': terminated | truncated})."
)
NO_MASKS = "There are no action masks without a shield. Pass shield= to make_vec_env."
_ONLY_ARRAYS = " of single copies, as they exist only as arrays. Use mode='sync'."
_STATIC = {*SHOWN, "_info_reader", "action_space", "metadata", "render_mode", "spec"}
# A finite model draws one number for each copy and step, as `action_space.sample` does, so under
# the same seed each action would decide its own outcome. No user's `spawn` counts up to this key.
_OWN_STREAM = (2**32 - 1,)


class BatchedVectorEnv(VectorEnv):
    """Steps every copy of a task as arrays. All draw from one random generator.

    Args:
        env: One copy, as `make_env` builds it. It is never stepped, and is closed with this.
        num_envs: The number of copies.
        autoreset_mode: When a copy whose episode ended is reset.
        match: How much of `env` the engine must reproduce.
    """

    def __init__(
        self, env: Env, num_envs: int, autoreset_mode: AutoresetMode, match: Match
    ) -> None:
        # Gymnasium may close a vector that it collects, and a caller that is refused keeps `env`.
        self.closed = True
        stack = Stack(env)
        if match is Match.INFOS:
            stack.require_fixed()
        self._engine = stack.batched(match)(num_envs, self.np_random)
        self._writer = InfoWriter(self._engine)
        self._single, self.closed = env, False
        self._own__constraint, self._info_reader = stack.spec.constraints.given, stack.info_reader()
        self._own_bounds = dict(self._info_reader.bounds)
        self._everyone = Rows(np.ones(num_envs, np.bool_))
        self._was_reset = False
        self.num_envs, self.autoreset_mode = num_envs, autoreset_mode
        self.metadata = {**env.metadata, "render_modes": [], "autoreset_mode": autoreset_mode}
        self.single_observation_space = env.observation_space
        self.single_action_space = env.action_space
        self.observation_space = batch_space(env.observation_space, num_envs)
        self.action_space = batch_space(env.action_space, num_envs)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: ResetOptions = None
    ) -> tuple[Observation, InfoDict]:
        options = dict(options or {})
        mask = self._checked_mask(options.pop("reset_mask", self._everyone.mask))
        self._seed(seed)
        self._engine.rng = self.np_random
        self._engine.reset(mask, options)
        self._was_reset = True
        return self._engine.observations(), self._writer.infos(Rows(mask))

    def step(self, actions: ArrayLike) -> tuple[Observation, Floats, Flags, Flags, InfoDict]:
        engine = self._engine
        if not self._was_reset:
            raise ResetNeededError
        engine.rng, stepped = self.np_random, engine.all_running()
        if stepped or self.autoreset_mode is AutoresetMode.NEXT_STEP:
            engine.step_or_reset(actions)
        else:
            raise ResetNeededError(DISABLED_FIX)
        outcome = engine.paid(), engine.terminated.copy(), engine.lengths >= engine.horizon
        if self.autoreset_mode is not AutoresetMode.SAME_STEP or engine.all_running():
            return engine.observations(), *outcome, self._writer.infos(self._everyone, stepped)
        ended = Rows(~engine.running)
        last = unbatched(engine.observations(ended.copies), ended.count)
        final_obs = ended.spread(object_array(last))
        final = ended.masked(final_obs=final_obs, final_info=self._writer.infos(ended))
        engine.reset(ended.mask)
        return engine.observations(), *outcome, self._writer.infos(self._everyone) | final

    def action_masks(self) -> Flags:
        """Return which actions the shield would let pass now, as [copy, action]."""
        if self._engine.shield is None:
            raise InvalidValueError(NO_MASKS)
        every_action(self.single_action_space)  # Refuses continuous actions.
        return self._engine.shield.mask(EVERY) | ~self._engine.running[:, None]

    def has_attr(self, name: str) -> bool:
        return self._single.has_wrapper_attr(name)

    def get_attr(self, name: str) -> tuple[object, ...]:
        """Return each copy's value of an attribute that no step changes, such as `label_fn`."""
        value = self._single.get_wrapper_attr(name)
        if name == "action_masks":
            return tuple(self.action_masks())
        # All that a step changes in a TabularEnv is private, but for its generator.
        is_data = not (callable(value) or name.startswith(("_", "np_random", "unwrapped", "env")))
        base = self._single.unwrapped
        is_shared = isinstance(base, TabularEnv) or (
            isinstance(base, ArrayEnv) and name != "states"
        )
        if name in _STATIC or (is_data and is_shared):
            return (value,) * self.num_envs
        raise InvalidValueError(f"The batched mode cannot read {name!r}{_ONLY_ARRAYS}")

    def set_attr(self, name: str, values: object) -> None:
        """Set an attribute of an `ArrayEnv`, which all copies share, as for a curriculum."""
        if name in (*KEYWORDS, *SHOWN):
            refuse_change(name)
        base, each = (
            self._single.unwrapped,
            values if isinstance(values, list | tuple) else [values],
        )
        is_setting = isinstance(base, ArrayEnv) and hasattr(base, name) and name != "states"
        if not (is_setting and all(same(value, each[0]) for value in each)):
            raise InvalidValueError(f"The batched mode cannot set {name!r}{_ONLY_ARRAYS}")
        setattr(base, name, each[0])

    def render(self) -> None:
        raise InvalidValueError(
            "The batched mode does not render. Pass env_kwargs={'render_mode': ...} to "
            "make_vec_env, with mode 'auto' or 'sync'."
        )

    def close_extras(self, **_: object) -> None:
        self._single.close()

    def _checked_mask(self, mask: Flags) -> Flags:
        is_flags = isinstance(mask, np.ndarray) and mask.dtype == np.bool_
        if not (is_flags and mask.shape == (self.num_envs,) and mask.any()):
            raise InvalidValueError(
                f"reset_mask must be a NumPy array of {self.num_envs} booleans, at least one of "
                f"them True, not {mask!r}."
            )
        if not (self._was_reset or mask.all()):
            raise ResetNeededError("The first reset must be of every copy.")
        return mask

    def _seed(self, seed: object) -> None:
        seeds = seeds_for(seed, self.num_envs)
        is_list = isinstance(scalar(seed), Iterable)
        if given := [own for own in (seeds if is_list else seeds[:1]) if own is not None]:
            is_finite = self._engine.dynamics.unwrapped.is_table
            stream = np.random.SeedSequence(given, spawn_key=_OWN_STREAM if is_finite else ())
            self.np_random = np.random.default_rng(stream)
            self._np_random_seed = -1 if is_list else given[0]


frozen(BatchedVectorEnv, absent)


def unbatched(observations: Observation, count: int) -> list[object]:
    """Return each copy's observation, as a single environment gives it."""
    if not isinstance(observations, np.ndarray):
        return [row(observations, copy) for copy in range(count)]
    return observations.tolist() if observations.ndim == 1 else list(observations)
