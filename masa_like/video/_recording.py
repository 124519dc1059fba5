"""One video, from its first frame to its place in the folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from masa_like.errors import VideoError
from masa_like.video._encoder import Encoder, RgbConverter, with_even_size
from masa_like.video._exit import ExitGuard, sigterm_postponed
from masa_like.video._sidecar import sidecar_path, write_sidecar
from masa_like.video._watcher import Watcher
from masa_like.video.notes import Note

if TYPE_CHECKING:
    from masa_like.video._overlay import Overlay


class Recording:
    """Streams frames to NAME.mp4.part, which becomes NAME.mp4 once it is complete.

    Attributes:
        notes: One for each frame written.
        states: How many of those frames show a state, and not the motion between two.
        wanted: Whether the video is kept whatever becomes of the current episode.
        is_open: False once it is finished or has failed, and in a forked child.
    """

    def __init__(
        self, owner: object, stem: Path, fps: float, watcher: Watcher, overlay: bool, wanted: bool
    ) -> None:
        self.notes: list[Note] = []
        self.states = 0
        self.wanted = wanted
        self.is_open = True
        self._stem, self._fps, self._watcher = stem, fps, watcher
        self._to_rgb = RgbConverter()
        self._overlay = _overlay_for(watcher) if overlay else None
        self._encoder: Encoder | None = None
        self._path: Path | None = None
        self._guard = ExitGuard(owner, self._abandon, self._disown)

    def add(self, frame: object, note: Note) -> None:
        image = self._to_rgb(frame)
        if self._overlay is not None:
            image = self._overlay.draw(image, note)
        image = with_even_size(image)
        with self._writing():
            if self._encoder is None:
                self._path = self._path or _claim(self._stem)
                height, width, _ = image.shape
                self._encoder = Encoder(_part(self._path), width, height, self._fps)
            self._encoder.write(image)
            self.notes.append(note)
            self.states += "between_steps" not in note

    def finish(self, keep: bool) -> Path | None:
        """Complete the file, and return its path if it is kept."""
        with self._writing():
            if self._encoder is not None:
                self._encoder.close()
            path = self._publish(self._path) if keep and self._path and self.notes else None
            self._release()
            return path

    def _publish(self, path: Path) -> Path:
        if _is_taken(path):  # By another program, since we began.
            taken, path = path, _claim(self._stem)
            self._path = path
            _part(taken).replace(_part(path))
        with _part(path).open("r+b") as written:
            os.fsync(written.fileno())
        # First, so that whoever sees the video can read its verdict.
        write_sidecar(path, self._fps, self._watcher.constraints, self.notes)
        _part(path).replace(path)
        self._path = None
        return path

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Give the video up if it cannot be written. After Ctrl-C it can still be finished."""
        with sigterm_postponed():
            try:
                yield
            except VideoError:
                self._release()
                raise
            except OSError as error:
                self._release()
                raise VideoError(f"Cannot write the video {self._stem}.mp4: {error}") from error

    def _release(self) -> None:
        self.is_open = False
        self._guard.cancel()
        if self._path is not None:
            _part(self._path).unlink(missing_ok=True)

    def _abandon(self) -> None:
        if self.is_open:
            self.finish(self.wanted or not self._watcher.is_harmless())

    def _disown(self) -> None:
        self.is_open = False
        if self._encoder is not None:
            self._encoder.disown()


def _overlay_for(watcher: Watcher) -> "Overlay":
    from masa_like.video._overlay import Overlay

    return Overlay(watcher.constraints)


def _part(video: Path) -> Path:
    return video.with_name(f"{video.name}.part")


def _is_taken(video: Path) -> bool:
    return os.path.lexists(video) or os.path.lexists(sidecar_path(video))


def _claim(stem: Path) -> Path:
    """Return the first free one of STEM.mp4, STEM_2.mp4 and so on, having made its part file.

    Only one process can create that file, so it is the lock on the name.
    """
    stem.parent.mkdir(parents=True, exist_ok=True)
    numbers = count(2)
    video = Path(f"{stem}.mp4")
    while not _try_to_claim(video):
        video = Path(f"{stem}_{next(numbers)}.mp4")
    return video


def _try_to_claim(video: Path) -> bool:
    if _is_taken(video):
        return False
    try:
        _part(video).touch(exist_ok=False)
    except FileExistsError:
        return False
    if _is_taken(video):  # The last holder finished between the first look and the lock.
        _part(video).unlink()
        return False
    return True
