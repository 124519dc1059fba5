"""Joining the states of automata to the observation, so that the task stays Markov."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from masa_like._arrays import Batch
from masa_like._checks import one_of
from masa_like._gym import Observation, Space
from masa_like.constraints.formula import OBS_TYPES, MachineMonitor, is_windowed
from masa_like.constraints.named import ConstraintSet
from masa_like.errors import InvalidValueError, LimitError


class AutomatonObservation:
    """Maps an observation and the monitors' memories to what the agent sees.

    Several automata count as one whose state has theirs as digits, the first name lowest; in a
    Box, each gets its own one-hot block. `join` also takes arrays of discrete observations and
    states, and then returns a batch. A formula with no automaton shows its windows instead.

    Attributes:
        kind: "discrete", "box", "dict", or "none" if the observation stays as it is.
        space: The space of the joined observations.
        positions: Where the automata that are shown are among the constraints.
        sizes: The number of states of each automaton that is shown.
    """

    def __init__(self, inner: Space, constraints: ConstraintSet, hidden: bool = False) -> None:
        """With `hidden`, join those that are not shown: the formulas', or else any others."""
        automata = constraints.automata
        shown = {at: each for at, each in automata.items() if each.obs_type != "none"}
        if hidden:
            shown = {
                at: x for at, x in automata.items() if isinstance(x, MachineMonitor)
            } or automata
        self.positions = tuple(shown)
        self._inner = inner
        self.sizes = tuple(automaton.n_states for automaton in shown.values())
        self._windows = {
            at: each
            for at, each in enumerate(constraints.monitor.monitors)
            if is_windowed(each) and each.obs_type != "none"
        }
        self._n_features = sum(len(x.features(x.initial())) for x in self._windows.values())
        asked = {x.obs_type for x in shown.values()} | {x.obs_type for x in self._windows.values()}
        self.kind = _kind(
            inner, {"auto"} if hidden and shown else asked, can_be_discrete=not self._windows
        )
        self._width = int(inner.n) if isinstance(inner, spaces.Discrete) else 0
        self.space = self._space()
        # With one automaton and a Discrete space, `join` adds this much for each state.
        self.stride = self._width if self.kind == "discrete" and len(shown) == 1 else 0

    def states(self, memories: Sequence[object]) -> Sequence[Any]:
        """Return the state of each automaton that is shown."""
        return [memories[at] for at in self.positions]

    def number(self, memories: Sequence[object]) -> Any:
        """Return the one number that has the shown states as its digits."""
        number = 0
        for size, digit in zip(reversed(self.sizes), reversed(self.states(memories)), strict=True):
            number = number * size + digit
        return number

    def join(self, obs: Observation, memories: Sequence[object]) -> Observation:
        if self.kind == "none":
            return obs
        if self.kind == "box":
            return self._one_hot(obs, memories)
        state = self.number(memories)
        if self.kind == "dict":
            joined = {"orig": obs} | ({"automaton": state} if self.sizes else {})
            return joined | ({"windows": self._features(memories)} if self._windows else {})
        # Widened first, as a narrow NumPy integer would overflow.
        return self._width * state + (obs.astype(np.int64) if np.ndim(obs) else int(obs))

    def _features(self, memories: Sequence[object]) -> NDArray[np.float32]:
        blocks = []
        for at, monitor in self._windows.items():
            own: Batch = memories[at]
            rows = (
                monitor.features(own) if isinstance(own, tuple) else [*map(monitor.features, own)]
            )
            blocks.append(np.array(rows, np.float32))
        return np.concatenate(blocks, axis=-1)

    def _one_hot(self, obs: Observation, memories: Sequence[object]) -> Observation:
        (length,), states = self.space.shape or (), self.states(memories)
        features = self._features(memories) if self._windows else None
        batch = np.shape(states[0]) if features is None else features.shape[:-1]
        joined = np.zeros((*batch, length), self.space.dtype)
        rows = (np.arange(batch[0]),) if batch else ()
        offset = length - sum(self.sizes) - self._n_features
        if isinstance(self._inner, spaces.Discrete):
            joined[(*rows, obs - self._inner.start)] = 1
        else:
            joined[..., :offset] = obs
        for size, state in zip(self.sizes, states, strict=True):
            joined[(*rows, offset + state)] = 1
            offset += size
        if features is not None:
            joined[..., offset:] = features
        return joined

    def _space(self) -> Space:
        inner, n_states = self._inner, math.prod(self.sizes)
        if self.kind == "none":
            return inner
        if self.kind != "box" and n_states * max(self._width, 1) >= 2**62:
            raise LimitError("The automata have too many joint states. Use obs_type='box'.")
        if self.kind == "dict":
            parts = {"orig": inner} | (
                {"automaton": spaces.Discrete(n_states)} if self.sizes else {}
            )
            if self._windows:
                parts["windows"] = spaces.Box(0.0, 1.0, (self._n_features,), np.float32)
            return spaces.Dict(parts)
        added = sum(self.sizes) + self._n_features
        if isinstance(inner, spaces.Discrete):
            if self.kind == "discrete":
                return spaces.Discrete(self._width * n_states, start=int(inner.start))
            return spaces.Box(0.0, 1.0, (self._width + added,), np.float32)
        if self.kind == "box" and isinstance(inner, spaces.Box) and len(inner.shape) == 1:
            block = np.zeros(added, inner.dtype)
            low, high = np.append(inner.low, block), np.append(inner.high, np.ones_like(block))
            return spaces.Box(low, high, dtype=low.dtype.type)
        raise InvalidValueError(
            f"obs_type={self.kind!r} does not fit the observation space {inner}. "
            "Use 'auto' or 'dict'."
        )


def _kind(inner: Space, asked: set[str], can_be_discrete: bool) -> str:
    if not asked:
        return "none"
    if len(explicit := asked - {"auto"}) > 1:
        raise InvalidValueError(
            f"The constraints ask for the different obs_types {sorted(explicit)}. Use one."
        )
    if explicit == {"discrete"} and not can_be_discrete:
        raise InvalidValueError("Some rule's windows are no number. Use obs_type='box' for all.")
    if explicit:
        return one_of("obs_type", explicit.pop(), OBS_TYPES)
    if isinstance(inner, spaces.Discrete):
        return "discrete" if can_be_discrete else "box"
    return "box" if isinstance(inner, spaces.Box) and len(inner.shape) == 1 else "dict"
