"""Rewards that carry an adaptive price for each constraint's cost."""

import inspect
import sys
from abc import ABCMeta
from dataclasses import asdict
from typing import Any, Literal
from weakref import WeakKeyDictionary

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorWrapper
from numpy.typing import NDArray

from masa_like._checks import as_reward, known_keywords
from masa_like._gym import Env, ResetOptions, ResetResult, StepResult, is_wrapped, layers
from masa_like.constraints.monitor import Info
from masa_like.core.infos import of_ended_episode
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.training.multipliers import (
    Gains,
    Multipliers,
    Penaliser,
    Spending,
    reader_of_copies,
    refuse_second,
)
from masa_like.wrappers.base import Effect, RecordedWrapper, is_single
from masa_like.wrappers.stack import StackView


class LagrangianWrapper(RecordedWrapper, Penaliser, metaclass=ABCMeta):
    """Subtracts a multiplier times the cost from the reward, so any learner heeds the bound.

    Each constraint has its own multiplier. After each episode, PID control (Stooke et al., 2020)
    moves it by the episode's error: its cost minus `budget`; or, for a bound on a probability,
    1 if it is unsatisfied and else 0, minus `alpha`. Under such a bound, an episode that ends
    unsatisfied without any cost pays for a cost of 1 on its last step. The reset's cost is paid
    on the first step. `info` stays as it is, so reported returns are unpenalised.

    Given a Gymnasium `VectorEnv` or a Stable-Baselines3 `VecEnv`, this returns a wrapper of that
    kind, with one set of multipliers for all copies. Copies that were wrapped one by one share
    theirs too, from the vector's first reset. In worker processes they cannot, and raise an error.

    Args:
        env: A stack as `make_env` returns, or a vector of them.
        gains: "auto" needs no tuning: it takes its units from the bound, the rewards and the
            number of copies, and aims at 90% of the bound. None uses the next four keywords.
        kp: The gain on the moving average of the error.
        ki: The gain on the sum of the errors of all episodes.
        kd: The gain on a rise of that moving average.
        smoothing: The weight that the moving average keeps at each episode. 0 turns it off.
        initial_multiplier: Where each multiplier, and its integral term, starts.
        max_multiplier: A cap on both, for a bound that may be out of reach.
        training: Whether the multipliers adapt. It can be changed at any time.

    Examples:
        >>> from masa_like import make_env
        >>> env = make_env("colour_grid_world", "cmdp", 4, budget=0, env_kwargs={"slip_prob": 0.0})
        >>> env = LagrangianWrapper(env, kp=0.0, ki=0.5)
        >>> for episode in range(2):
        ...     _ = env.reset()
        ...     print([env.step(2)[1] for _ in range(4)], env.multipliers)
        [0.0, 0.0, 0.0, 0.0] {'constraint': 0.5}
        [0.0, 0.0, 0.0, -0.5] {'constraint': 1.0}
    """

    _effect = Effect.BYSTANDER

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        """The forms for vectors count as instances too."""
        return (cls is LagrangianWrapper and issubclass(other, Penaliser)) or NotImplemented

    def __new__(cls, env: Any = None, *more: Any, **settings: Any) -> Any:
        known_keywords("LagrangianWrapper", cls.__init__, settings)
        if env is None or is_single(env):  # Unpickling gives no arguments.
            return super().__new__(cls)
        if cls is not LagrangianWrapper or more:
            raise InvalidTypeError(
                "To wrap a vector, call LagrangianWrapper itself, with its settings by keyword."
            )
        return _vector_form(env)(env, *_checked(**_DEFAULTS | settings))

    def __init__(
        self,
        env: Any,
        *,
        gains: Literal["auto"] | None = None,
        kp: float = 0.3,
        ki: float = 0.001,
        kd: float = 0.0,
        smoothing: float = 0.95,
        initial_multiplier: float = 0.0,
        max_multiplier: float | None = None,
        training: bool = True,
    ) -> None:
        settings = Gains(
            gains=gains,
            kp=kp,
            ki=ki,
            kd=kd,
            smoothing=smoothing,
            initial_multiplier=initial_multiplier,
            max_multiplier=max_multiplier,
        )
        refuse_second(is_wrapped(env, Penaliser))
        self._start_penalising(StackView(env).info_reader(), settings, training)
        super().__init__(env, **asdict(settings), training=training)

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        if self.training:
            self._shared = _shared_with_other_copies(self)
        self._restart()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> StepResult:
        obs, reward, terminated, truncated, info = self.env.step(action)
        spending = self._spending(info, terminated or truncated)
        reward = as_reward(reward)
        reward -= self._penalty(spending, reward)
        if terminated or truncated:
            self._finish(spending, True)
        return obs, reward, terminated, truncated, info


_DEFAULTS: dict[str, Any] = LagrangianWrapper.__init__.__kwdefaults__ or {}


def _checked(*, training: bool, **gains: Any) -> tuple[Gains, bool]:
    return Gains(**gains), training


def _vector_form(env: Any) -> Any:
    # Games live in a higher layer, so they name their own form.
    for layer in layers(env):
        if (form := getattr(type(layer), "_lagrangian_form", None)) is not None:
            return form()
    if isinstance(env, gym.vector.VectorEnv):
        return VectorLagrangian
    # Nothing is a VecEnv unless its slow library is already loaded.
    sb3 = sys.modules.get("stable_baselines3.common.vec_env")
    if sb3 is not None and isinstance(env, sb3.VecEnv):
        from masa_like.training._lagrangian_sb3 import VecEnvLagrangian

        return VecEnvLagrangian
    raise InvalidTypeError(
        "LagrangianWrapper takes an environment, a Gymnasium VectorEnv or a Stable-Baselines3 "
        f"VecEnv, or a result of make_marl_env, not {env!r}. With VecWrapper, wrap each copy: they "
        "then share their multipliers."
    )


class VectorLagrangian(VectorWrapper, Penaliser):
    """What `LagrangianWrapper` returns for a `VectorEnv`, in any autoreset mode."""

    def __init__(self, env: Any, gains: Gains, training: bool) -> None:
        super().__init__(env)
        self._start_penalising(reader_of_copies(env), gains, training, env.num_envs)
        self.autoreset_mode = AutoresetMode(env.metadata["autoreset_mode"])
        self._just_ended = np.zeros(env.num_envs, np.bool_)

    def reset(self, *, seed: Any = None, options: ResetOptions = None) -> ResetResult:
        # Read first, as Gymnasium's vectors take it out of the options.
        mask = (options or {}).get("reset_mask", np.True_)
        result = self.env.reset(seed=seed, options=options)
        self._restart(mask)
        self._just_ended = self._just_ended & ~mask
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        ended = terminated | truncated
        spending = self._vector_spending(infos, ended)
        rewards = rewards - self._penalty(spending, np.asarray(rewards))
        if ended.any():
            self._finish(spending, ended)
        self._just_ended = ended
        return obs, rewards, terminated, truncated, infos

    def action_masks(self) -> Any:
        """Return the masks of a shielded vector, as `make_vec_env` promises."""
        return self.unwrapped.action_masks()  # type: ignore[attr-defined]

    def _vector_spending(self, infos: Info, ended: NDArray[np.bool_]) -> Spending:
        spending, reader, any_ended = {}, self._reader, ended.any()
        for name in reader.bounds:
            cum_cost, failed, last = reader.cum_cost(infos, name), ended, infos
            if self.autoreset_mode is AutoresetMode.NEXT_STEP:
                # Learners skip the step that resets a copy, so its cost waits for the next.
                cum_cost = np.where(self._just_ended, 0.0, cum_cost)
            elif self.autoreset_mode is AutoresetMode.SAME_STEP and any_ended:
                last = of_ended_episode(infos)
                cum_cost = np.where(ended, reader.cum_cost(last, name), cum_cost)
            if any_ended:
                failed = ended & (reader.satisfied(last, name, ended) == 0.0)
            spending[name] = cum_cost, failed
        return spending


# The modules in which vectors reset their copies: in this process, and in a worker each.
_IN_PROCESS = {
    "gymnasium.vector.sync_vector_env",
    "masa_like.vector.lists",
    "stable_baselines3.common.vec_env.dummy_vec_env",
}
_IN_WORKERS = {
    "gymnasium.vector.async_vector_env": "make_vec_env(...)",
    "stable_baselines3.common.vec_env.subproc_vec_env": "SubprocVecEnv(...)",
}

_OF_VECTOR: WeakKeyDictionary[Any, Multipliers] = WeakKeyDictionary()


def _shared_with_other_copies(wrapper: LagrangianWrapper) -> Multipliers:
    """Return the multipliers of the vector that is resetting `wrapper`, or else its own."""
    own, vector = wrapper._shared, _calling_vector(wrapper)
    shared = own if vector is None else _OF_VECTOR.setdefault(vector, own)
    if shared is not own:
        shared.copies = len(vector.envs)
        if (shared.bounds, shared.gains) != (own.bounds, own.gains):
            raise InvalidValueError(
                "The copies of a vector share their multipliers, but these differ in their bounds "
                "or in the settings of LagrangianWrapper. Make them alike, or use two vectors."
            )
        if _episodes(own) > _episodes(shared):  # Only this copy has loaded a file.
            shared.controllers = own.controllers
    return shared


def _episodes(multipliers: Multipliers) -> int:
    return sum(controller.episodes for controller in multipliers.controllers.values())


def _calling_vector(wrapper: Env) -> Any:
    """Return the vector that is resetting `wrapper` as a layer of one of its own copies.

    Other libraries' vectors do not tell a copy that it is one, so this looks at who is calling.
    """
    frame = inspect.currentframe()
    while frame is not None:
        module = frame.f_globals.get("__name__")
        if module in _IN_WORKERS and wrapper in layers(frame.f_locals.get("env")):
            raise InvalidValueError(
                "This LagrangianWrapper is in a worker process, so it cannot share its multipliers "
                "with the other copies. Take it off the copies, and wrap the vector itself: "
                f"LagrangianWrapper({_IN_WORKERS[module]})."
            )
        if module in _IN_PROCESS and (vector := frame.f_locals.get("self")) is not None:
            joined = _OF_VECTOR.get(vector) is getattr(wrapper, "_shared", None)
            if joined or any(wrapper in layers(copy) for copy in vector.envs):
                return vector
        frame = frame.f_back
    return None
