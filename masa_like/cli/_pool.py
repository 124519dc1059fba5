"""A process pool whose workers keep their work when the whole job is interrupted."""

import signal
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import active_children, get_context
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")
_busy = _interrupted = False  # Of a worker.


class _Pool(ProcessPoolExecutor):
    def submit(self, fn: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> Future[_T]:
        return super().submit(_work, partial(fn, *args, **kwargs))


@contextmanager
def pool_of(workers: int) -> Iterator[Executor]:
    # PyTorch's threads do not survive a fork.
    pool, others = _Pool(workers, get_context("spawn"), _listen), set(active_children())
    try:
        yield pool
    except BrokenExecutor:
        # The pool ends its other workers by SIGTERM, which they would outlive.
        for worker in set(active_children()) - others:
            worker.kill()
        raise
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _listen() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)


def _interrupt(*_: object) -> None:
    """Interrupt a job once. An idle worker lives on, as its death would end those that save."""
    global _interrupted
    is_first, _interrupted = not _interrupted, True
    if _busy and is_first:
        raise KeyboardInterrupt


def _work(job: Callable[[], _T]) -> _T:
    global _busy
    _busy = True
    try:
        if _interrupted:
            raise KeyboardInterrupt
        return job()
    finally:
        _busy = False
