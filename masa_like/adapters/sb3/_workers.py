"""The seeds of `train` on an executor."""

import os
import pickle
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, Future, wait
from pathlib import Path

from masa_like._files import atomic_path
from masa_like.adapters.sb3._seed import SeedRun
from masa_like.errors import InvalidValueError, WorkerError
from masa_like.reports import runs

_SECONDS_TO_STOP = 60.0
Files = dict[str, bytes]


def run_on(pool: Executor, jobs: Sequence[SeedRun], show: Callable[[], None]) -> None:
    import cloudpickle

    try:
        payloads = list(map(cloudpickle.dumps, jobs))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InvalidValueError(f"The task cannot be sent to workers: {error}") from error
    # An executor cannot stop what it has started or queued, so workers look out for this file.
    stop = jobs[0].folder.parent / f".stop-{os.urandom(6).hex()}"
    futures: dict[Future[Files], SeedRun] = {}
    try:
        for job, payload in zip(jobs, payloads, strict=True):
            futures[pool.submit(_run_in_worker, payload, stop)] = job
        pending = set(futures)
        # One seed's error waits for the others, whose work would otherwise be lost.
        while pending:
            done, pending = wait(pending, timeout=1.0)
            for future in done:
                if future.exception() is None:
                    _keep(futures[future].folder, future.result())
            show()
    except KeyboardInterrupt:
        stop.parent.mkdir(parents=True, exist_ok=True)
        stop.touch()
        if not wait([each for each in futures if not each.cancel()], _SECONDS_TO_STOP).not_done:
            stop.unlink()
        raise
    for future in futures:
        future.result()


def _run_in_worker(payload: bytes, stop: Path) -> Files:
    def heed_stop() -> None:
        if stop.exists():
            raise WorkerError("Training was interrupted.")

    job: SeedRun = pickle.loads(payload)
    heed_stop()
    job.run(heed_stop)
    return {file.name: file.read_bytes() for file in job.folder.iterdir() if file.is_file()}


def _keep(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write a worker's files here too, if it does not share this file system."""
    for name, content in files.items():
        if not (folder / name).exists() or (folder / name).read_bytes() != content:
            with atomic_path(folder / name) as scratch:
                scratch.write_bytes(content)
    (folder / runs.RESUME).unlink(missing_ok=True)
