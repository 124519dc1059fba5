"""Finding a random number that is drawn once for all copies."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np

_SEEDS, _COUNTS = range(4), (13, 32)
_LEAST_SEED = 2**15


def draws_once(run: Callable[[int, np.random.Generator], object]) -> bool:
    """Return whether `run(count, rng)` makes some draw just as often for more copies.

    The results cannot show it, if the draw is added to each copy's own or decides a rare event.
    """
    few, many = (Counter[tuple[int, ...]]() for _ in _COUNTS)
    for count, shapes in zip(_COUNTS, (few, many), strict=True):
        for seed in _SEEDS:
            run(count, _Counting(seed, shapes))
    return any(times >= len(_SEEDS) and many[shape] == times for shape, times in few.items())


class _Counting(np.random.Generator):
    """A generator that counts its draws by their shape."""

    def __init__(self, seed: int, shapes: Counter[tuple[int, ...]]) -> None:
        super().__init__(np.random.PCG64(seed))
        self._shapes, self._is_drawing = shapes, False

    def __getattribute__(self, name: str) -> object:
        found = super().__getattribute__(name)
        return partial(self._drawn, found) if callable(found) and name[0] != "_" else found

    def _drawn(self, method: Callable[..., object], *args: object, **named: object) -> object:
        if self._is_drawing:  # One method may call another.
            return method(*args, **named)
        self._is_drawing = True
        drawn = np.asarray(result := method(*args, **named))
        self._is_drawing = False
        # A large whole number is the seed of another generator, such as JAX's.
        if drawn.size and drawn.dtype.kind in "fiu":
            self._shapes[drawn.shape] += drawn.dtype.kind == "f" or int(drawn.max() < _LEAST_SEED)
        return result
