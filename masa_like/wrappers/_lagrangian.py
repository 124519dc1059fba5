"""Rewards that carry an adaptive price for each constraint's cost."""

import sys
from abc import ABCMeta
from typing import Any

import gymnasium as gym

from masa_like._checks import known_keywords
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.wrappers._copies import copies_have, is_single, reports_of_copies
from masa_like.wrappers._penaliser import Penaliser
from masa_like.wrappers._pid import Gains
from masa_like.wrappers._reports import Reports
from masa_like.wrappers._sharing import shared_with_other_copies
from masa_like.wrappers.base import RecordedWrapper, ResetResult, StepResult, is_wrapped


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
        kp: float = 0.3,
        ki: float = 0.001,
        kd: float = 0.0,
        smoothing: float = 0.95,
        initial_multiplier: float = 0.0,
        max_multiplier: float | None = None,
        training: bool = True,
    ) -> None:
        settings = {name: value for name, value in locals().items() if name in _DEFAULTS}
        _refuse_second(is_wrapped(env, Penaliser))
        self._start_penalising(Reports.of(env), *_checked(**settings))
        super().__init__(env, **settings)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> ResetResult:
        if self.training:
            self._shared = shared_with_other_copies(self._shared)
        self._restart()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> StepResult:
        obs, reward, terminated, truncated, info = self.env.step(action)
        figures = self._figures(info, terminated or truncated)
        reward = float(reward) - self._penalty(figures)
        if terminated or truncated:
            self._finish(figures, True)
        return obs, reward, terminated, truncated, info


_DEFAULTS: dict[str, Any] = LagrangianWrapper.__init__.__kwdefaults__ or {}


def reports_of_vector(vector: Any) -> Reports:
    _refuse_second(is_wrapped(vector, Penaliser) or copies_have(vector, "_start_penalising"))
    return reports_of_copies(vector)


def _refuse_second(has_one: bool) -> None:
    if has_one:
        raise InvalidValueError(
            "The environment already has a LagrangianWrapper, so each cost would be paid twice. "
            "Keep one: it serves every named constraint."
        )


def _checked(*, training: bool, **gains: Any) -> tuple[Gains, bool]:
    return Gains(**gains), training


def _vector_form(env: Any) -> Any:
    if isinstance(env, gym.vector.VectorEnv):
        from masa_like.wrappers._lagrangian_vector import VectorLagrangian

        return VectorLagrangian
    # Nothing is a VecEnv unless its slow library is already loaded.
    sb3 = sys.modules.get("stable_baselines3.common.vec_env")
    if sb3 is not None and isinstance(env, sb3.VecEnv):
        from masa_like.wrappers._lagrangian_sb3 import VecEnvLagrangian

        return VecEnvLagrangian
    raise InvalidTypeError(
        "LagrangianWrapper takes an environment, a Gymnasium VectorEnv or a Stable-Baselines3 "
        f"VecEnv, not {env!r}. With VecWrapper, wrap each copy: they then share their multipliers."
    )
