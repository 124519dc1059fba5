"""Finding the random number generators that a function can reach, to watch or to seed them."""

import gc
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from types import CodeType, FunctionType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

_MOST_OBJECTS = 100_000


class Generators:
    """The global generators of Python, NumPy and PyTorch, and those that `function` refers to."""

    def __init__(self, function: object) -> None:
        # The two global generators of Python and NumPy own these functions.
        shared = [random.random.__self__, np.random.get_bit_generator()]  # type: ignore[attr-defined]
        kinds: tuple[type, ...] = (random.Random, np.random.BitGenerator)
        if (torch := sys.modules.get("torch")) is not None:
            shared.append(torch.default_generator)
            kinds += (torch.Generator,)
        own = [
            each
            for each in islice(_reachable(function), _MOST_OBJECTS)
            if issubclass(type(each), kinds)
            and not isinstance(each, random.SystemRandom)
            and each not in shared
        ]
        # Seeds go by position. PyTorch is last, as a worker may not have imported it.
        self._found: list[Any] = own + shared

    def fingerprint(self) -> list[str]:
        """Return a value that changes whenever one of the generators is drawn from."""
        with np.printoptions(threshold=sys.maxsize):
            return [repr(_plain(_state(generator))) for generator in self._found]

    @contextmanager
    def seeded(self, seeds: np.random.SeedSequence) -> Iterator[None]:
        """Give each generator a stream of its own for the block, then put its state back."""
        saved = [_state(generator) for generator in self._found]
        legacy = np.random.get_state(legacy=False)  # It also holds a spare normal draw.
        try:
            np.random.seed(0)
            words = seeds.generate_state(len(self._found), np.uint64).tolist()
            for generator, word in zip(self._found, words, strict=True):
                _seed(generator, word)
            yield
        finally:
            for generator, state in zip(self._found, saved, strict=True):
                _restore(generator, state)
            np.random.set_state(legacy)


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
        named = [parent.__globals__.get(name) for name in _names(parent.__code__)]
        return [*named, parent.__closure__, parent.__defaults__, parent.__kwdefaults__]
    if issubclass(cls, gym.Space):
        return [parent.np_random, *vars(parent).values()]  # A space makes its generator lazily.
    methods = [vars(cls).get(name) for name in ("__call__", "predict")]
    return [*filter(None, methods), *(c for c in gc.get_referents(parent) if _may_hold_more(c))]


def _may_hold_more(child: Any) -> bool:
    return type(child) not in (int, float, str, bytes, bool)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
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
    elif isinstance(generator, np.random.BitGenerator):
        generator.state = type(generator)(word).state
    else:
        generator.manual_seed(word)
