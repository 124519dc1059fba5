"""Where a command's work runs: here, on a process pool, or on a Dask cluster."""

import signal
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import active_children, get_context
from typing import Annotated, ParamSpec, TypeVar

from typer import Option

from masa_like._checks import whole_number
from masa_like._imports import require
from masa_like.errors import InvalidTypeError, LimitError

Workers = Annotated[int | None, Option(help="Run on so many processes.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster of this scheduler.")
]
_MOST_WORKERS = 1_024
_P = ParamSpec("_P")
_T = TypeVar("_T")
_busy = _interrupted = False  # Of a worker.


class _Pool(ProcessPoolExecutor):
    def submit(self, fn: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> Future[_T]:
        return super().submit(_work, partial(fn, *args, **kwargs))


@contextmanager
def executor_for(workers: int | None, scheduler: str | None) -> Iterator[Executor | None]:
    if workers is not None and scheduler is not None:
        raise InvalidTypeError("Give --workers or --scheduler, not both.")
    if scheduler is not None:
        with require("distributed", "dask").Client(scheduler) as client:
            yield client.get_executor(pure=False)
    elif workers is None:
        yield None
    else:
        if whole_number("--workers", workers) > _MOST_WORKERS:
            raise LimitError(f"--workers is at most {_MOST_WORKERS:,}. Use --scheduler for more.")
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
