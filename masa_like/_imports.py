"""Imports that wait until they are needed."""

import re
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from masa_like.errors import InvalidValueError, MissingExtraError

REFERENCE = re.compile(r"[\w.]+:[\w.]+")
"""The form of a "module:name"."""

# What texts have pointed at, so that an object without a name of its own keeps its text.
_LOADED: dict[int, tuple[object, str]] = {}


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with one of this package's extras."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        # The package is not on PyPI, so the command names a checkout.
        raise MissingExtraError(
            f"This needs the module {error.name!r}, from masa_like's {extra!r} extra. "
            f'In your checkout of masa_like, run: pip install ".[{extra}]"'
        ) from error


def load_reference(reference: str) -> Any:
    """Return the object that a "module:name" text points at."""
    module, _, path = reference.partition(":")
    if not module or not path:
        raise InvalidValueError(f'Expected "module:name", not {reference!r}.')
    try:
        target: Any = import_module(module)
        for name in path.split("."):
            target = getattr(target, name)
    except MissingExtraError:
        raise
    except (ImportError, AttributeError) as error:
        raise InvalidValueError(f"Cannot load {reference!r}: {error}") from error
    _LOADED[id(target)] = target, reference
    return target


def reference_to(target: object) -> str | None:
    """Return the "module:name" that loads `target`, if there is one."""
    module, name = getattr(target, "__module__", ""), getattr(target, "__qualname__", None)
    found: object = sys.modules.get(module)
    for part in name.split(".") if isinstance(name, str) else ():
        found = getattr(found, part, None)
    return f"{module}:{name}" if found is target else _LOADED.get(id(target), (None, None))[1]
