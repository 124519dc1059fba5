"""Streaming frames to moviepy's ffmpeg."""

import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from masa_like.errors import VideoError
from masa_like.video._frames import Image

# Each thread holds frames of its own, so a fixed number keeps memory flat on large machines.
_THREADS = 4
_OPTIONS = (
    *("-f", "mp4"),
    *("-crf", "20"),
    # Untagged, players guess the colour matrix from the size.
    *("-colorspace", "smpte170m"),
    *("-movflags", "+faststart"),
)


class Encoder:
    """An ffmpeg process that writes H.264 in yuv420p to `path`."""

    def __init__(self, path: Path, width: int, height: int, fps: float) -> None:
        self._path = path
        # A file, as ffmpeg would stall on a pipe that nobody reads.
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        try:
            from moviepy.video.io.ffmpeg_writer import FFMPEG_VideoWriter

            with _children_deaf_to_ctrl_c():
                self._writer = FFMPEG_VideoWriter(
                    str(path),
                    (width, height),
                    fps,
                    preset="veryfast",
                    threads=_THREADS,
                    logfile=self._log,
                    ffmpeg_params=[*_OPTIONS, "-loglevel", "error"],
                )
        except (OSError, RuntimeError) as error:
            self._log.close()
            raise VideoError(
                f"Cannot start ffmpeg: {error}. Set FFMPEG_BINARY to a working ffmpeg, or unset "
                "it to use the one that comes with moviepy."
            ) from error
        self._process = self._writer.proc

    def write(self, image: Image) -> None:
        try:
            self._writer.write_frame(image)
        except (OSError, ValueError) as error:
            # The ValueError comes from moviepy's own handling of a broken pipe.
            self.close()
            raise VideoError(f"ffmpeg stopped reading frames for {self._path}.") from error

    def close(self) -> None:
        """Wait until the file is complete. moviepy's own `close` ignores a failure."""
        with suppress(BrokenPipeError):  # The exit status tells why.
            self._process.stdin.close()
        status = self._process.wait()
        if self._log.closed:
            return
        with self._log as log:
            log.seek(0)
            complaint = log.read()[-2000:].strip()
        if status:
            raise VideoError(
                f"ffmpeg ended with status {status} while writing {self._path}. {complaint}".strip()
            )

    def disown(self) -> None:
        """In a forked child, let go of the pipe: ffmpeg waits until every copy is closed."""
        if not self._process.stdin.closed:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._process.stdin.fileno(), inheritable=False)


@contextmanager
def _children_deaf_to_ctrl_c() -> Iterator[None]:
    """Ctrl-C goes to every process of a terminal's job, and ffmpeg would drop frames on it."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
