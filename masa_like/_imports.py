"""Imports that wait until they are needed."""

from collections.abc import Callable, Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

from masa_like.errors import InvalidValueError, MissingExtraError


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
    return target


def lazy_names(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """Return a package's `__getattr__`, which imports each name from its home on first use."""

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return load_reference(f"masa_like.{homes[name]}:{name}")

    return load
