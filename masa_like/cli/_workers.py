"""Where a command's work runs: here, on a process pool, or on a Dask cluster."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Annotated

from typer import Option

from masa_like._checks import whole_number
from masa_like._imports import require
from masa_like.errors import InvalidTypeError, LimitError

Workers = Annotated[int | None, Option(help="Run on so many processes.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster of this scheduler.")
]
_MOST_WORKERS = 1_024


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
        from masa_like.cli._pool import pool_of

        if whole_number("--workers", workers) > _MOST_WORKERS:
            raise LimitError(f"--workers is at most {_MOST_WORKERS:,}. Use --scheduler for more.")
        with pool_of(workers) as pool:
            yield pool
