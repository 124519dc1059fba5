"""From what `render` returns to RGB bytes, and from those to moviepy's ffmpeg."""

import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from masa_like._arrays import Array
from masa_like.errors import VideoError

Image = NDArray[np.uint8]

# A renderer that works from 0 to 1 may overshoot a little.
_BRIGHTEST_UNIT_FLOAT = 2.0


class RgbConverter:
    """Turns the frames of one video into RGB bytes, and sees that they keep their size."""

    def __init__(self) -> None:
        self._size: tuple[int, ...] | None = None
        self._float_scale = 255.0

    def __call__(self, frame: object) -> Image:
        pixels = _with_channels(frame)
        self._size = self._size or pixels.shape[:2]
        if pixels.shape[:2] != self._size:
            raise VideoError(
                f"render() changed its height and width from {self._size} to {pixels.shape[:2]}. "
                "All frames of a video must have one size."
            )
        if pixels.shape[2] == 1:
            return self._as_bytes(pixels).repeat(3, axis=2)
        return self._as_bytes(pixels[:, :, :3])

    def _as_bytes(self, pixels: Array) -> Image:
        if pixels.dtype == np.uint8:
            return pixels
        if pixels.dtype.kind in "iu":
            if pixels.min() < 0 or pixels.max() > 255:
                raise VideoError(
                    f"render() returned integers from {pixels.min()} to {pixels.max()}. "
                    "Scale them to lie from 0 to 255."
                )
            return pixels.astype(np.uint8)
        if not np.isfinite(pixels).all():
            raise VideoError("render() returned a frame with NaN or infinite values.")
        if pixels.max() > _BRIGHTEST_UNIT_FLOAT:
            self._float_scale = 1.0  # For good, so that a later dark frame stays dark.
        scaled: Array = np.rint(pixels * self._float_scale).clip(0, 255)
        return scaled.astype(np.uint8)


def _with_channels(frame: Any) -> Array:
    pixels = np.asarray(frame)
    if pixels.ndim == 2:
        pixels = pixels[:, :, None]
    is_image = pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4) and pixels.size > 0
    if not is_image or pixels.dtype.kind not in "biuf":
        found = f"{pixels.dtype} of shape {np.shape(frame)}" if pixels.ndim else repr(frame)[:60]
        raise VideoError(
            "render() must return an array of numbers with the shape (height, width), or "
            f"(height, width, channels) with 1, 3 or 4 channels, not {found}."
        )
    return pixels


def with_even_size(image: Image) -> Image:
    """Repeat the last row or column where their number is odd, which yuv420p cannot hold."""
    rows, columns = image.shape[0] % 2, image.shape[1] % 2
    return np.pad(image, ((0, rows), (0, columns), (0, 0)), "edge") if rows or columns else image


# Each thread holds frames of its own, so a fixed number keeps memory flat on large machines.
_THREADS = 4
_OPTIONS = (
    *("-f", "mp4"),
    *("-crf", "20"),
    # Untagged, players guess the colour matrix from the size.
    *("-colorspace", "smpte170m"),
    *("-movflags", "+faststart"),
    # The log is quoted when ffmpeg fails, so it must hold nothing but the cause.
    *("-hide_banner", "-loglevel", "error"),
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
                    ffmpeg_params=_OPTIONS,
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
            # A negative status is the signal that ended it, in which case it has logged nothing.
            cause = f" ({signal.strsignal(-status)})" if status < 0 else ""
            message = f"ffmpeg ended with status {status}{cause} while writing {self._path}."
            raise VideoError(f"{message} {complaint}".strip())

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
