"""Rewards that carry an adaptive price for each constraint's cost."""

import sys
from abc import ABCMeta
from collections.abc import Sequence
from typing import Any, Literal

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from masa_like._checks import as_reward, known_keywords
from masa_like._gym import (
    Action,
    Env,
    ResetOptions,
    ResetResult,
    StepResult,
    VectorEnv,
    VectorStep,
    get_wrapped,
    is_multiagent,
    is_wrapped,
)
from masa_like.constraints.monitor import Info
from masa_like.core.infos import of_ended_episode
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.stack.base import Effect, RecordedWrapper, is_single
from masa_like.stack.scan import Stack
from masa_like.wrappers.multipliers import (
    DIFFERENT,
    Controller,
    Gains,
    Penaliser,
    Spending,
    reader_of_copies,
    refuse_second,
)
from masa_like.wrappers.vector_base import CopiesWrapper


class LagrangianWrapper(RecordedWrapper, Penaliser, metaclass=ABCMeta):
    """Subtracts a multiplier times the cost from the reward, so any learner heeds the bound.

    Each constraint has its own multiplier. PID control (Stooke et al., 2020) moves it by the
    episodes' errors. An error is the cost minus `budget`; or, for a bound on a probability,
    1 if it is unsatisfied and else 0, minus `alpha`. Under such a bound, an episode that ends
    unsatisfied without any cost pays for a cost of 1 on its last step. The reset's cost is paid
    on the first step. `info` stays as it is, so reported returns are unpenalised.

    Given a Gymnasium `VectorEnv` or a Stable-Baselines3 `VecEnv`, this returns a wrapper of that
    kind, with one set of multipliers for all copies. `make_vec_env` and `VecWrapper` make copies
    that were wrapped one by one share theirs. For other loops, hand each the first's `controller`.

    Args:
        env: A stack as `make_env` returns, or a vector of them.
        gains: "auto", the default, needs no tuning: it takes its units from the bound, the rewards
            and the number of copies, and aims at 90% of the bound. "fixed" uses the next four
            keywords, and giving any of them selects it.
        kp: The gain on the moving average of the error. It defaults to 0.3.
        ki: The gain on the sum of the errors of all episodes. It defaults to 0.001.
        kd: The gain on a rise of that moving average. It defaults to 0.
        smoothing: The weight that the moving average keeps at each episode: 0.95, or 0 for none.
        initial_multiplier: Where each multiplier, and its integral term, starts.
        max_multiplier: A cap on both, for a bound that may be out of reach.
        training: Whether the multipliers adapt. It can be changed at any time.
        controller: The `controller` of another wrapper, to share its multipliers and its gains.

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
    def __subclasshook__(cls, other: type) -> bool:
        """The forms for vectors count as instances too."""
        return (cls is LagrangianWrapper and issubclass(other, Penaliser)) or NotImplemented

    def __new__(cls, env: Any = None, *more: object, **settings: Any) -> Any:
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
        env: Env,
        *,
        gains: Literal["auto", "fixed"] | None = None,
        kp: float | None = None,
        ki: float | None = None,
        kd: float | None = None,
        smoothing: float | None = None,
        initial_multiplier: float = 0.0,
        max_multiplier: float | None = None,
        training: bool = True,
        controller: Controller | None = None,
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
        self._start_penalising(Stack(env).info_reader(), controller or settings, training)
        super().__init__(env, **settings.keywords(), training=training)

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        self._restart()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Action) -> StepResult:
        obs, reward, terminated, truncated, info = self.env.step(action)
        spending = self._spending(info, terminated or truncated)
        reward = as_reward(reward)
        reward -= self._penalty(spending, reward)
        if terminated or truncated:
            self._finish(spending, True)
        return obs, reward, terminated, truncated, info


_DEFAULTS: dict[str, Any] = LagrangianWrapper.__init__.__kwdefaults__ or {}


def _checked(
    *, training: bool, controller: Controller | None, **gains: Any
) -> tuple[Gains | Controller, bool]:
    return controller or Gains(**gains), training


def _vector_form(env: Env) -> Any:
    if is_multiagent(env):
        from masa_like.wrappers._lagrangian_game import GameLagrangian

        return GameLagrangian
    if isinstance(env, gym.vector.VectorEnv):
        return VectorLagrangian
    # Nothing is a VecEnv unless its slow library is already loaded.
    sb3 = sys.modules.get("stable_baselines3.common.vec_env")
    if sb3 is not None and isinstance(env, sb3.VecEnv):
        from masa_like.wrappers.lagrangian_sb3 import VecEnvLagrangian

        return VecEnvLagrangian
    raise InvalidTypeError(
        "LagrangianWrapper takes an environment, a Gymnasium VectorEnv or a Stable-Baselines3 "
        f"VecEnv, or a result of make_marl_env, not {env!r}. With VecWrapper, wrap each copy: they "
        "then share their multipliers."
    )


class VectorLagrangian(CopiesWrapper, Penaliser):
    """What `LagrangianWrapper` returns for a `VectorEnv`, in any autoreset mode."""

    settable = ("training", "multipliers", "controller")

    def __init__(self, env: VectorEnv, settings: Gains | Controller, training: bool) -> None:
        super().__init__(env)
        self._start_penalising(reader_of_copies(env), settings, training, env.num_envs)
        self._own_bounds = dict(self._reader.bounds)

    def reset(self, *, seed: Any = None, options: ResetOptions = None) -> ResetResult:
        mask = self.note_reset(options)
        result = self.env.reset(seed=seed, options=options)
        self._restart(mask)
        return result

    def step(self, actions: Action) -> VectorStep:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        ended = terminated | truncated
        spending = self._vector_spending(infos, ended)
        rewards = rewards - self._penalty(spending, np.asarray(rewards))
        if ended.any():
            self._finish(spending, ended)
        self.note_step(ended)
        return obs, rewards, terminated, truncated, infos

    def _vector_spending(self, infos: Info, ended: NDArray[np.bool_]) -> Spending:
        spending, reader, any_ended = {}, self._reader, ended.any()
        for name in self._paid:
            cum_cost, failed, last = reader.cum_cost(infos, name), ended, infos
            if self.autoreset_mode is AutoresetMode.NEXT_STEP:
                # Learners skip the step that resets a copy, so its cost waits for the next.
                cum_cost = np.where(self.restarting, 0.0, cum_cost)
            elif self.autoreset_mode is AutoresetMode.SAME_STEP and any_ended:
                last = of_ended_episode(infos)
                cum_cost = np.where(ended, reader.cum_cost(last, name), cum_cost)
            if any_ended:
                failed = ended & (reader.satisfied(last, name, ended) == 0.0)
            spending[name] = cum_cost, failed
        return spending


def share_controller(copies: Sequence[Env]) -> None:
    """Hand one controller to the `LagrangianWrapper` of each copy that has one."""
    found = [each for env in copies if (each := get_wrapped(env, LagrangianWrapper)) is not None]
    if not found:
        return
    # One of them may have loaded a file.
    shared = max(found, key=lambda x: sum(own.episodes for own in x.controller.states.values()))
    for wrapper in found:
        if wrapper.controller is not shared.controller:
            if wrapper.controller.gains != shared.controller.gains:
                raise InvalidValueError(DIFFERENT)
            shared.controller.join(wrapper.controller.bounds, 1)
            wrapper.controller = shared.controller
