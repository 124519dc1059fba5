"""Finding the random number generators that a function can reach, to watch or to seed them."""

import gc
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from masa_like._bytecode import all_names
from masa_like._gym_private import generator_of

SEEDS = 2**32
"""The seeds that we generate are below this, as NumPy's `RandomState` takes no others."""

_MOST_OBJECTS = 100_000


class Generators:
    """The global generators of Python, NumPy and PyTorch, and those that `function` refers to."""

    def __init__(self, function: object) -> None:
        # The two global generators of Python and NumPy own these functions.
        shared: list[Any] = [random.random.__self__, np.random.random.__self__]  # type: ignore[attr-defined]
        kinds: tuple[type, ...] = (random.Random, np.random.BitGenerator, np.random.RandomState)
        if (torch := sys.modules.get("torch")) is not None:
            shared.append(torch.default_generator)
            kinds += (torch.Generator,)
        reached = list(islice(_reachable(function), _MOST_OBJECTS))
        own = [
            each
            for each in reached
            if issubclass(type(each), kinds)
            and not isinstance(each, random.SystemRandom)
            and each not in shared
        ]
        self._found = shared + own
        # Seeds go by position, which must not depend on whether PyTorch has been imported, or on
        # whether an environment has made its generator yet. Its reset seeds that one.
        of_envs = [
            getattr(generator_of(each), "bit_generator", None)
            for each in reached
            if issubclass(type(each), gym.Env)
        ]
        own = [each for each in own if each not in of_envs]
        self._by_position = [*enumerate(shared), *enumerate(own, 3)]

    def fingerprint(self) -> list[str]:
        """Return a value that changes whenever one of the generators is drawn from."""
        with np.printoptions(threshold=sys.maxsize):
            return [repr(_plain(_state(generator))) for generator in self._found]

    def seed(self, seeds: np.random.SeedSequence) -> None:
        """Give each generator a stream of its own."""
        words = seeds.generate_state(len(self._found) + 1).tolist()
        for position, generator in self._by_position:
            _seed(generator, words[position])

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Put each generator's state back after the block."""
        saved = [_state(generator) for generator in self._found]
        try:
            yield
        finally:
            for generator, state in zip(self._found, saved, strict=True):
                _restore(generator, state)

    @contextmanager
    def seeded(self, seeds: np.random.SeedSequence) -> Iterator[None]:
        """Seed the generators for the block."""
        with self.restored():
            self.seed(seeds)
            yield


def _reachable(root: object) -> Iterator[Any]:
    """Yield objects breadth first, without going through modules and classes."""
    queue, seen = [root], {id(root)}
    for each in queue:
        yield each
        for child in _children(each):
            if id(child) not in seen and not issubclass(type(child), ModuleType | type):
                seen.add(id(child))
                queue.append(child)


def _children(parent: Any) -> list[Any]:
    cls = type(parent)
    if cls is FunctionType:
        named = [parent.__globals__.get(name) for name in all_names(parent.__code__)]
        return [*named, parent.__closure__, parent.__defaults__, parent.__kwdefaults__]
    if issubclass(cls, np.random.RandomState):
        return []  # Its state has more than its bit generator's: a spare normal draw.
    if issubclass(cls, gym.Space):
        return [parent.np_random, *vars(parent).values()]  # A space makes its generator lazily.
    methods = [vars(cls).get(name) for name in ("__call__", "predict")]
    return [*filter(None, methods), *(c for c in gc.get_referents(parent) if _may_hold_more(c))]


def _may_hold_more(child: Any) -> bool:
    return type(child) not in (int, float, str, bytes, bool)


def _state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return (
        generator.state if isinstance(generator, np.random.BitGenerator) else generator.get_state()
    )


def _plain(state: Any) -> Any:
    return state.tolist() if hasattr(state, "tolist") else state


def _restore(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif isinstance(generator, np.random.BitGenerator):
        generator.state = state
    else:
        generator.set_state(state)


def _seed(generator: Any, word: int) -> None:
    if isinstance(generator, random.Random):
        generator.seed(word)
    elif generator is np.random.random.__self__:  # type: ignore[attr-defined]
        np.random.seed(word)
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(getattr(np.random, _state(generator)["bit_generator"])(word).state)
    elif isinstance(generator, np.random.BitGenerator):
        generator.state = type(generator)(word).state
    else:
        generator.manual_seed(word)
