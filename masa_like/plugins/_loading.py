"""Finding plugins and calling their hooks, so that one that fails costs only itself."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from threading import RLock
from typing import TYPE_CHECKING, Any

import pluggy

from masa_like._checks import did_you_mean, known_keywords
from masa_like.errors import MasaLikeWarning, PluginError
from masa_like.plugins import _built_ins, _games, _hooks, _navigation
from masa_like.plugins.entries import Entry, EnvEntry, Lazy
from masa_like.plugins.gym_ids import register_gym_id
from masa_like.plugins.registry import BUILT_IN, CONSTRAINTS, ENVIRONMENTS, Registry

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

# Constraints come first, as an environment's entry may use any plugin's.
_HOOKS: dict[str, tuple[type[Entry], Registry[Any]]] = {
    "masa_like_register_constraints": (Entry, CONSTRAINTS),
    "masa_like_register_envs": (EnvEntry, ENVIRONMENTS),
}


def add(entry: Entry) -> None:
    if isinstance(entry, EnvEntry):
        ENVIRONMENTS.add(entry)
        if not entry.multiagent:
            register_gym_id(entry.name)
    else:
        CONSTRAINTS.add(entry)


class Loader:
    """Loads the built-ins at once, and the installed plugins on demand."""

    def __init__(self) -> None:
        self._manager = pluggy.PluginManager(_hooks.PROJECT)
        self._manager.add_hookspecs(_hooks)
        self._lock = RLock()
        self._waiting: list[EntryPoint] | None = None
        self._loading = False
        built_ins = _built_ins, _navigation, _games
        for plugin in built_ins:
            self._manager.register(plugin)
        for hook in _HOOKS:
            for plugin in built_ins:
                self._call(hook, plugin, BUILT_IN)

    def load_installed(self) -> None:
        with self._lock:
            # A plugin may call make_constraint, and so come back here, while it loads.
            if self._loading or self._waiting == []:
                return
            self._loading = True
            try:
                problems = self._load_waiting()
            finally:
                self._loading = False
        # Warned last: where warnings are errors, every sound plugin is in by now.
        for problem in problems:
            warnings.warn(problem, MasaLikeWarning, stacklevel=3)

    def _load_waiting(self) -> list[str]:
        if self._waiting is None:
            from importlib.metadata import entry_points

            self._waiting = sorted(entry_points(group=_hooks.PROJECT), key=lambda e: e.value)
        # A module that is halfway through its own import has no hooks yet, so it waits.
        ready = [point for point in self._waiting if not _is_importing(point.module)]
        self._waiting = [point for point in self._waiting if point not in ready]
        problems: list[str] = []
        plugins = []
        for point in ready:
            provider = point.dist.name if point.dist else point.name
            title = f"{point.name!r} ({point.value}, from {provider})"
            with _reporting(title, problems):
                plugin = point.load()
                if not self._manager.is_registered(plugin):
                    self._manager.register(plugin, point.value)
                    problems += [f"The plugin {title} {flaw}" for flaw in self._flaws(plugin)]
                    plugins.append((plugin, provider, title))
        for hook in _HOOKS:
            for plugin, provider, title in plugins:
                with _reporting(title, problems):
                    problems += self._call(hook, plugin, provider)
        return problems

    def _flaws(self, plugin: object) -> Iterator[str]:
        marked = {caller.name for caller in self._manager.get_hookcallers(plugin) or ()}
        unmarked = {name for name in dir(plugin) if name.startswith("masa_like_register")} - marked
        for name in sorted((marked | unmarked) - set(_HOOKS)):
            yield f"has the unknown hook {name!r}.{did_you_mean(name, _HOOKS)}"
        for name in sorted(unmarked & set(_HOOKS)):
            yield f"has {name} without the mark @masa_like.hookimpl, so it is not called."
        if not marked and not unmarked:
            yield f"has no hook. Give it {' or '.join(_HOOKS)}."

    def _call(self, hook: str, plugin: object, provider: str) -> list[str]:
        """Run one plugin's hook, and return its name clashes. If it raises, nothing is added."""
        entry_class, registry = _HOOKS[hook]
        entries: list[Entry] = []
        others = [other for other in self._manager.get_plugins() if other is not plugin]
        caller = self._manager.subset_hook_caller(hook, others)
        caller(register=_collector(entry_class, provider, entries))
        clashes = []
        for entry in entries:
            try:
                add(entry)
            except PluginError as clash:
                registry.dispute(entry.name, str(clash))
                clashes.append(str(clash))
        return clashes


def _collector(cls: type[Entry], provider: str, entries: list[Entry]) -> Callable[..., None]:
    names = {each.name for each in fields(cls)}

    def register(name: str, factory: Lazy, **keywords: Any) -> None:
        if not keywords.keys() <= names:  # Reading the signature is slow.
            known_keywords("register", cls, keywords)
        entries.append(cls(provider, name, factory, **keywords))

    return register


@contextmanager
def _reporting(title: str, problems: list[str]) -> Iterator[None]:
    try:
        yield
    # Third-party code may raise anything. Its names stay unknown, so no cost can be hidden.
    except (Exception, SystemExit) as error:  # noqa: BLE001
        problems.append(f"The plugin {title} failed to load: {type(error).__name__}: {error}")


def _is_importing(module: str) -> bool:
    spec = getattr(sys.modules.get(module), "__spec__", None)
    return bool(getattr(spec, "_initializing", False))


LOADER = Loader()
