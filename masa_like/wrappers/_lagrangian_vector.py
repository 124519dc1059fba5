"""`LagrangianWrapper` for a Gymnasium vector environment."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorWrapper
from numpy.typing import NDArray

from masa_like.wrappers._lagrangian import LagrangianWrapper, reports_of_vector
from masa_like.wrappers._penaliser import Figures, Penaliser
from masa_like.wrappers._pid import Gains
from masa_like.wrappers.base import ResetResult


@LagrangianWrapper.register
class VectorLagrangian(VectorWrapper[Any, Any, Any, Any, Any], Penaliser):
    """What `LagrangianWrapper` returns for a `VectorEnv`, in any autoreset mode."""

    def __init__(self, env: Any, gains: Gains, training: bool) -> None:
        super().__init__(env)
        self._start_penalising(reports_of_vector(env), gains, training)
        self._mode = AutoresetMode(env.metadata["autoreset_mode"])
        self._just_ended = np.zeros(env.num_envs, np.bool_)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> ResetResult:
        # Read first, as Gymnasium's vectors take it out of the options.
        mask = (options or {}).get("reset_mask", np.True_)
        result = self.env.reset(seed=seed, options=options)
        self._restart(mask)
        self._just_ended = self._just_ended & ~mask
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        ended = terminated | truncated
        figures = self._vector_figures(infos, ended)
        rewards = rewards - self._penalty(figures)
        if ended.any():
            self._finish(figures, ended)
        self._just_ended = ended
        return obs, rewards, terminated, truncated, infos

    def action_masks(self) -> Any:
        """Return the masks of a shielded vector, as `make_vec_env` promises."""
        return self.unwrapped.action_masks()  # type: ignore[attr-defined]

    def _vector_figures(self, infos: dict[str, Any], ended: NDArray[np.bool_]) -> Figures:
        figures, reports, any_ended = {}, self._reports, ended.any()
        for name in reports.bounds:
            cum_cost, failed, last = reports.cum_cost(infos, name), ended, infos
            if self._mode is AutoresetMode.NEXT_STEP:
                # Learners skip the step that resets a copy, so its cost waits for the next.
                cum_cost = np.where(self._just_ended, 0.0, cum_cost)
            elif self._mode is AutoresetMode.SAME_STEP and any_ended:
                last = infos.get("final_info", {})
                cum_cost = np.where(ended, reports.cum_cost(last, name), cum_cost)
            if any_ended:
                failed = ended & (reports.satisfied(last, name, ended) == 0.0)
            figures[name] = cum_cost, failed
        return figures
