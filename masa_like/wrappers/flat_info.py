"""An `info` of plain numbers, for learners and recorders that stack it over steps."""

from abc import ABCMeta
from collections.abc import Iterable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from masa_like._arrays import Flags
from masa_like._checks import scalar
from masa_like._gym import (
    Action,
    ResetOptions,
    ResetResult,
    StepResult,
    VectorEnv,
    VectorStep,
    is_wrapped,
)
from masa_like.constraints.monitor import Info
from masa_like.core.infos import InfoDict, verdict_in
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.stack.base import Effect, RecordedWrapper, is_single
from masa_like.stack.scan import Stack
from masa_like.wrappers.vector_base import CopiesWrapper

_Marks = Flags | np.bool_
"""A flag for each copy, or one for a single environment."""


class FlatInfoWrapper(RecordedWrapper, metaclass=ABCMeta):
    """Gives `info` the same keys at the reset and on every step, each with a NumPy float64.

    | Key | Value |
    |---|---|
    | `cost` | The step's cost. The reset's is 0, as learners skip it, and moves to the first step |
    | `cum_cost` | The episode's cost so far, which is 0 at the reset |
    | `satisfied` | 1 on the last step of an episode that is satisfied, and otherwise 0 |
    | `cost_NAME`, `cum_cost_NAME`, `satisfied_NAME` | The same for each named constraint |
    | `raw_cost` | Under `RewardShapingWrapper`, the cost before shaping |
    | `automaton_state` | If the constraint has one automaton, its state |
    | `intervened` | With a shield, 1 if it replaced the action |
    | `executed` | With a shield, the action that ran, in its shape; `executed_KEY` for its parts |

    Every other key is dropped, so put this outside the wrappers that read `info`.

    Given a Gymnasium `VectorEnv`, this returns a vector wrapper. Its arrays are of the same step
    as the rewards in every autoreset mode: under same-step autoreset, `final_info` repeats them.

    Args:
        env: A stack as `make_env` returns, or a vector of them.
        keep: Keys of the environment's own `info` to keep. Each must hold a number on every step.
            At a reset, one that is absent counts as 0.

    Examples:
        >>> from masa_like import make_env
        >>> env = FlatInfoWrapper(make_env("colour_grid_world", cost_fn=lambda labels: 1.0))
        >>> _, info = env.reset(seed=0)
        >>> list(info), float(info["cost"]), float(env.step(1)[4]["cost"])
        (['cost', 'cum_cost', 'satisfied'], 0.0, 2.0)
    """

    _effect = Effect.BYSTANDER

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        """The form for vectors counts as an instance too."""
        return (cls is FlatInfoWrapper and other is VectorFlatInfo) or NotImplemented

    def __new__(cls, env: Any = None, keep: Iterable[str] = ()) -> Any:
        if isinstance(env, gym.vector.VectorEnv):
            return VectorFlatInfo(env, keep)
        return super().__new__(cls)

    def __init__(self, env: Any, keep: Iterable[str] = ()) -> None:
        if not is_single(env):
            raise InvalidTypeError(
                f"FlatInfoWrapper takes an environment or a Gymnasium VectorEnv, not {env!r}. "
                "With any other vector, give it to each copy."
            )
        Stack(env).info_reader()  # Refuses a stack that reports no costs.
        self._flattener = _Flattener(env, keep)
        super().__init__(env, keep=self._flattener.keep)
        self._ended = False

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        obs, info = self.env.reset(seed=seed, options=options)
        self._ended = False
        return obs, self._flat(info, True)

    def step(self, action: Action) -> StepResult:
        obs, reward, terminated, truncated, info = self.env.step(action)
        # An Autoreset inside gives an episode's first state as a step.
        first, self._ended = self._ended, bool(terminated or truncated)
        return obs, reward, terminated, truncated, self._flat(info, first)

    def _flat(self, info: Info, first: bool) -> InfoDict:
        columns = self._flattener.columns(info, np.True_, np.bool_(first), np.bool_(self._ended))
        return {key: np.array(value, np.float64)[()] for key, value in columns.items()}


class VectorFlatInfo(CopiesWrapper):
    """What `FlatInfoWrapper` returns for a `VectorEnv`, in any autoreset mode."""

    def __init__(self, env: VectorEnv, keep: Iterable[str]) -> None:
        self._flattener = _Flattener(env, keep)
        super().__init__(env)

    def reset(self, *, seed: Any = None, options: ResetOptions = None) -> ResetResult:
        mask = self.note_reset(options)
        obs, infos = self.env.reset(seed=seed, options=options)
        return obs, _masked(self._flattener.columns(infos, mask, mask, ~self.every), mask)

    def step(self, actions: Action) -> VectorStep:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        ended, columns, every = terminated | truncated, self._flattener.columns, self.every
        if self.autoreset_mode is AutoresetMode.SAME_STEP and ended.any():
            last = columns(infos.get("final_info", {}), ended, ~every, ended)
            rest = columns(infos, every, ended, ~every)
            flat: InfoDict = {
                key: np.where(ended, np.transpose(last[key]), np.transpose(own)).T
                for key, own in rest.items()
            }
            flat = _masked(flat, every)
            flat |= {key: infos[key] for key in ("final_obs", "_final_obs")}
            flat |= {"final_info": _masked(last, ended), "_final_info": ended.copy()}
        else:
            flat = _masked(columns(infos, every, self.note_step(ended), ended), every)
        return obs, rewards, terminated, truncated, flat


def _masked(columns: InfoDict, mask: Flags) -> InfoDict:
    infos = {}
    for key, values in columns.items():
        infos[key] = (np.transpose(values) * mask.astype(np.float64)).T
        infos[f"_{key}"] = mask.copy()
    return infos


def unreported_cost(step: Info, counted: object) -> Any:
    """Return the cost that is in a report's `cum_cost`, but neither in `counted` nor its `cost`.

    That is the reset's, and what a wrapper that repeats actions did not pass on.
    """
    missing = step["cum_cost"] - (counted + step.get("raw_cost", step["cost"]))
    return missing * (missing > 0.0) + 0.0


class _Flattener:
    """Reads one `info` or a vector's."""

    def __init__(self, env: object, keep: Iterable[str]) -> None:
        if is_wrapped(env, FlatInfoWrapper):
            raise InvalidValueError("info is flat already. Use one FlatInfoWrapper.")
        if isinstance(keep, str) or not isinstance(keep, Iterable):
            raise InvalidTypeError(f"keep must be a list of keys, such as [{keep!r}].")
        self.keep = tuple(keep)
        self._counted: InfoDict = {}

    def columns(self, info: Info, present: _Marks, first: _Marks, ended: _Marks) -> InfoDict:
        """Flatten the infos of the copies that are `present`, some of them at a `first` state."""
        if not isinstance(info, dict) or (present & ~_has(info, "constraint")).any():
            raise InvalidValueError(
                "info lacks the constraint's report, so the cost would go unseen. Put "
                "FlatInfoWrapper once, around what make_env or make_vec_env returns, and inside "
                "any wrapper that drops or rearranges info."
            )
        named = info.get("constraints", {})
        reports = {f"_{name}": own for name, own in named.items() if isinstance(own, dict)}
        flat, stepped = {}, present & ~first
        for suffix, report in ({"": info["constraint"]} | reports).items():
            step, counted = report["step"], self._counted.get(suffix, 0.0)
            owed = unreported_cost(step, counted)
            for key in sorted(step.keys() & {"cost", "raw_cost"}):
                flat[key + suffix] = (step[key] + owed) * stepped
            flat[f"cum_cost{suffix}"] = total = step["cum_cost"] * stepped
            verdict = verdict_in(report, ended)["satisfied"] if ended.any() else 0.0
            flat[f"satisfied{suffix}"] = verdict * ended
            self._counted[suffix] = total + counted * ~present
        if "automaton_state" in info:
            flat["automaton_state"] = info["automaton_state"]
        if "shield" in info:
            flat["intervened"] = info["shield"]["intervened"]
            flat |= _parts("executed", info["shield"]["executed"], present)
        return {key: _kept(info, key, stepped) for key in self.keep if key not in flat} | flat


def _parts(name: str, action: Action, present: _Marks) -> InfoDict:
    """Return an action's arrays by name. A vector holds the copies' tuples as objects."""
    if isinstance(action, np.ndarray) and action.dtype == object:
        filler = action[present.argmax()]
        each = [_parts(name, filler if own is None else own, np.True_) for own in action]
        return {key: np.array([own[key] for own in each]) for key in each[0]}
    if not isinstance(action, dict | tuple):
        return {name: np.array(action, np.float64)}
    flat: InfoDict = {}
    for key, part in action.items() if isinstance(action, dict) else enumerate(action):
        if not (present.ndim and str(key).startswith("_")):
            flat |= _parts(f"{name}_{key}", part, present)
    return flat


def _has(info: Info, key: str) -> Any:
    return info.get(f"_{key}", np.bool_(key in info))


def _kept(info: Info, key: str, stepped: _Marks) -> Any:
    if (stepped & ~(has := _has(info, key))).any():
        own = ", ".join(str(name) for name in info if not str(name).startswith("_"))
        raise InvalidValueError(f"keep= names {key!r}, but this step's info has only: {own}.")
    if not has.any():
        return 0.0
    values = np.asarray(scalar(info[key])) if stepped.ndim == 0 else info[key]
    if isinstance(values, np.ndarray) and values.dtype == object and values.ndim:
        values = np.array(
            [scalar(own) if held else 0 for own, held in zip(values, has, strict=True)]
        )
    if np.shape(values) != stepped.shape or np.asarray(values).dtype.kind not in "biuf":
        raise InvalidTypeError(f"keep= takes single numbers, but info[{key!r}] is {info[key]!r}.")
    return values
