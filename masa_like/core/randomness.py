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

from masa_like._checks import names_in

SEEDS = 2**32
"""The seeds that we generate are below this, as NumPy's `RandomState` takes no others."""

KINDS: tuple[type, ...] = (random.Random, np.random.BitGenerator, np.random.RandomState)
_MOST_OBJECTS = 100_000
# Their classes and modules draw only from the global generators, and from those they are given.
_LIBRARIES = sys.stdlib_module_names | {
    *("gymnasium", "jax", "masa_like", "matplotlib", "mujoco", "numba", "numpy", "pandas", "PIL"),
    *("pygame", "scipy", "sklearn", "stable_baselines3", "tensorflow", "torch"),
}
# One object of theirs leads to all the others.
_SPRAWLING = ("logging", "matplotlib", "numba")


class Generators:
    """The global generators of Python, NumPy and PyTorch, and those that `function` refers to."""

    def __init__(self, function: object) -> None:
        # The two global generators of Python and NumPy own these functions.
        shared: list[Any] = [random.random.__self__, np.random.random.__self__]  # type: ignore[attr-defined]
        kinds = KINDS
        if (torch := sys.modules.get("torch")) is not None:
            shared.append(torch.default_generator)
            kinds += (torch.Generator,)
        reached = reachable(function)
        own = [
            each
            for each in reached
            if issubclass(type(each), kinds)
            and not isinstance(each, random.SystemRandom)
            and each not in shared
        ]
        self.found = shared + own
        # Seeds go by position, which must not depend on whether PyTorch has been imported. An
        # environment's reset seeds its own generator.
        bases = (
            x for x in reached if issubclass(type(x), gym.Env) and not isinstance(x, gym.Wrapper)
        )
        of_envs = [getattr(each.np_random, "bit_generator", None) for each in bases]
        own = [each for each in own if each not in of_envs]
        self._by_position = [*enumerate(shared), *enumerate(own, 3)]

    def states(self) -> list[object]:
        """Return a value that changes whenever one of the generators is drawn from."""
        return [_comparable(_state(generator)) for generator in self.found]

    def seed(self, seeds: np.random.SeedSequence) -> None:
        """Give each generator a stream of its own."""
        words = seeds.generate_state(len(self.found) + 1).tolist()
        for position, generator in self._by_position:
            _seed(generator, words[position])

    def scramble(self, rng: np.random.Generator) -> None:
        """Give each generator, the environments' too, a new stream that `rng` chooses."""
        words = rng.integers(SEEDS, size=len(self.found)).tolist()
        for generator, word in zip(self.found, words, strict=True):
            _seed(generator, word)

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Put each generator's state back after the block."""
        saved = [_state(generator) for generator in self.found]
        try:
            yield
        finally:
            for generator, state in zip(self.found, saved, strict=True):
                _restore(generator, state)

    @contextmanager
    def seeded(self, seeds: np.random.SeedSequence) -> Iterator[None]:
        """Seed the generators for the block."""
        with self.restored():
            self.seed(seeds)
            yield


def reachable(root: object) -> list[Any]:
    """Return the objects that `root` refers to, breadth first, up to a limit."""
    queue, seen = [root], {id(root)}
    for each in islice(queue, _MOST_OBJECTS):
        for child in _children(each):
            if id(child) not in seen and not issubclass(type(child), ModuleType):
                seen.add(id(child))
                queue.append(child)
    return queue[:_MOST_OBJECTS]


def _children(parent: Any) -> list[object]:
    cls = type(parent)
    if cls is FunctionType:
        return [*_named_by(parent), parent.__closure__, parent.__defaults__, parent.__kwdefaults__]
    if issubclass(cls, type):
        is_users = _package(parent.__module__) not in _LIBRARIES
        return [*vars(parent).values(), *parent.__bases__] if is_users else []
    # A RandomState has more state than its bit generator's: a spare normal draw.
    if issubclass(cls, np.random.RandomState) or _package(cls.__module__) in _SPRAWLING:
        return []
    if issubclass(cls, gym.Space):
        return [parent.np_random, *vars(parent).values()]  # A space makes its generator lazily.
    if issubclass(cls, gym.Env) and not issubclass(cls, gym.Wrapper):
        parent.np_random  # noqa: B018  So does an environment.
    methods = [vars(cls).get(name) for name in ("__call__", "predict")]
    return [*filter(None, methods), *(c for c in gc.get_referents(parent) if _may_hold_more(c))]


def _named_by(function: FunctionType) -> list[object]:
    """Return the globals that a function names, and what it names in the user's own modules."""
    if _package(function.__globals__.get("__name__")) in _LIBRARIES:
        return []
    names = names_in(function.__code__)
    found: list[object] = [function.__globals__.get(name, sys.modules.get(name)) for name in names]
    opened = set()
    for each in found:
        if type(each) is ModuleType and _package(each.__name__) not in _LIBRARIES:
            found += [vars(each).get(name) for name in names if each not in opened]
            opened.add(each)
    return found


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _may_hold_more(child: object) -> bool:
    return type(child) not in (int, float, str, bytes, bool)


def _state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return (
        generator.state if isinstance(generator, np.random.BitGenerator) else generator.get_state()
    )


def _comparable(state: Any) -> object:
    if isinstance(state, dict):
        return list(map(_comparable, state.values()))
    return state if isinstance(state, tuple | int | float | str) else np.asarray(state).tobytes()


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
