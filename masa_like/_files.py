"""Atomic writes, and the versioned JSON in which everything is stored."""

import json
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from masa_like.errors import FileFormatError, InvalidValueError

StrPath = str | os.PathLike[str]


def writable(path: StrPath) -> Path:
    """Return the file that `path` leads to, if it can be written."""
    target = Path(os.path.realpath(path))
    if os.path.exists(path) and not os.path.isfile(path):
        raise InvalidValueError(f"{path} is a folder, a pipe or a device. Name a file.")
    folder = next(each for each in target.parents if each.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InvalidValueError(f"Cannot write {path}: {folder} is no folder, or is read-only.")
    return target


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path whose content reaches `path` once the block ends without an error.

    A file is replaced in one step, behind any symlink, and keeps its mode.
    """
    target = writable(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    # The stem is cut so that the longest name a file may have still leaves room.
    scratch = target.with_name(f".{target.stem[:32]}-{os.urandom(6).hex()}{Path(path).suffix}")
    # A private file's new content must not be readable on the way.
    scratch.touch(0o600 if target.exists() else 0o666, exist_ok=False)
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        if target.exists():
            scratch.chmod(stat.S_IMODE(target.stat().st_mode))
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def versioned(kind: str, version: int, content: Mapping[str, object]) -> dict[str, object]:
    """Put the `format` and `version` fields before `content`."""
    return {"format": f"masa_like.{kind}", "version": version, **content}


def write_versioned(path: StrPath, kind: str, version: int, content: Mapping[str, object]) -> None:
    text = json.dumps(versioned(kind, version, content), allow_nan=False)
    with atomic_path(path) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")


@contextmanager
def read_versioned(path: StrPath, kind: str, newest: int) -> Iterator[dict[str, Any]]:
    """Yield a stored document. Missing or ill-typed fields in the block count as damage."""
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise FileFormatError(f"{path} is damaged, or is not a {kind} file: {error}") from error
    found = document.get("format") if isinstance(document, dict) else None
    if found != f"masa_like.{kind}":
        raise FileFormatError(f"{path} is not a {kind} file: its format is {found!r}.")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise FileFormatError(f"{path} is damaged: its version is {version!r}, not a whole number.")
    if version > newest:
        raise FileFormatError(
            f"{path} has {kind} format version {version!r}, and this release reads up to "
            f"version {newest}. Upgrade masa_like."
        )
    try:
        yield document
    except FileFormatError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise FileFormatError(f"{path} is damaged: {type(error).__name__}: {error}") from error


def check_saved(path: StrPath, what: str, saved: object, own: object) -> None:
    """Refuse a file whose state means something else than the wrapper's would."""
    if saved != own:
        raise FileFormatError(
            f"{path} was saved with {what}={saved!r}, but this wrapper has {what}={own!r}. "
            "Make it like the one that saved the file."
        )
