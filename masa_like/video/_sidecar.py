"""The JSON file beside each video."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from masa_like._files import StrPath, read_versioned, write_versioned
from masa_like.constraints.constraint import Constraint
from masa_like.video.notes import Note

_KIND, _VERSION = "video", 1


def sidecar_path(video: StrPath) -> Path:
    return Path(video).with_suffix(".json")


def write_sidecar(
    video: Path, fps: float, constraints: dict[str, Constraint], notes: Sequence[Note]
) -> None:
    described = {
        name: {"type": part.type, **asdict(part.bound)} for name, part in constraints.items()
    }
    content = {"fps": fps, "constraints": described, "satisfied": _verdict(notes), "frames": notes}
    write_versioned(sidecar_path(video), _KIND, _VERSION, content)


def _verdict(notes: Sequence[Note]) -> bool | None:
    """Return False if any episode is unsatisfied, True if all are satisfied, and else None."""
    verdicts = {note["episode"]: note["satisfied"] for note in notes}.values()
    if False in verdicts:
        return False
    return None if None in verdicts else True


def read_sidecar(path: StrPath) -> dict[str, Any]:
    """Read the JSON file beside a video.

    Args:
        path: The video, or the JSON file itself.

    Returns:
        A dict with `satisfied` (True, False, or None where there is no verdict), `fps`,
        `constraints`, and `frames`, which lists each frame's `labels`, `cost` and more.

    Raises:
        FileFormatError: If the file is damaged, of another kind, or from a newer release.
    """
    file = sidecar_path(path) if Path(path).suffix == ".mp4" else path
    with read_versioned(file, _KIND, _VERSION) as document:
        if not document["frames"]:
            raise ValueError("it lists no frames")
        for note in document["frames"]:
            if missing := {"episode", "step", "labels", "cost"} - note.keys():
                raise ValueError(f"a frame lacks {sorted(missing)}")
        if document["satisfied"] is not _verdict(document["frames"]):
            raise ValueError("its verdict is not that of its frames")
        return document
