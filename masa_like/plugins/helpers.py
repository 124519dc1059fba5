"""Loading plugins, and registering from a script."""

import sys
from collections.abc import Mapping

from masa_like.plugins._loading import LOADER, add
from masa_like.plugins.entries import ConstraintChoice, Entry, EnvEntry, Lazy, LazyByAgent

__all__ = ["load_plugins", "register_constraint", "register_env"]


def load_plugins() -> None:
    """Load the plugins in the entry-point group `masa_like`. Further calls do nothing.

    `make_env` calls this. A plugin that fails gives a warning, and the others still load.
    """
    LOADER.load_installed()


def register_env(
    name: str,
    factory: Lazy,
    *,
    label_fn: LazyByAgent | None = None,
    cost_fn: LazyByAgent | None = None,
    horizon: int | None = None,
    constraint: ConstraintChoice | None = None,
    backup: Lazy | None = None,
    shield_rule: Lazy | None = None,
    signals: Mapping[str, Lazy] | None = None,
    training: Mapping[str, object] | None = None,
    approximate: str = "",
    multiagent: bool = False,
    summary: str = "",
) -> None:
    """Give an environment a name for `make_env`. The same module may register a name again.

    Args:
        name: The name. Case and underscores do not matter.
        factory: Makes the environment from `env_kwargs`: a callable, or a lazy "module:name".
        label_fn: The labels to use unless the caller gives others; may be lazy too. For
            several agents it may be a dict by agent.
        cost_fn: The cost function, likewise.
        horizon: The usual step limit.
        constraint: The usual constraint: a name, a `make_constraint` result, or a dict of those.
        backup: The policy that a shield falls back on; may be lazy.
        shield_rule: Makes the environment's own shield rule, for the constraints that it covers.
        signals: Names for the numbers that formulas compare, as for `make_env`. The caller's own
            are added to them.
        training: Keywords of `train` that suit it, such as `{"action_repeat": 4}`.
        approximate: If it only approximates the task that it is named after, in what way.
        multiagent: Whether it is a PettingZoo environment, for `make_marl_env`.
        summary: One line for `masa-like list`.

    Raises:
        PluginError: If another provider has the name.
    """
    load_plugins()
    add(
        EnvEntry(
            _caller(),
            name,
            factory,
            summary,
            label_fn=label_fn,
            cost_fn=cost_fn,
            horizon=horizon,
            constraint=constraint,
            backup=backup,
            shield_rule=shield_rule,
            signals={} if signals is None else signals,
            training={} if training is None else training,
            approximate=approximate,
            multiagent=multiagent,
        )
    )


def register_constraint(name: str, factory: Lazy, *, summary: str = "") -> None:
    """Give a kind of constraint a name. The same module may register a name again.

    Args:
        name: The name. Case and underscores do not matter.
        factory: Takes the options as keywords and returns a `Constraint`: a callable, or a lazy
            "module:name". If it has a `cost_fn` parameter, the environment's is the default.
        summary: One line for `masa-like list`.

    Raises:
        PluginError: If another provider has the name.
    """
    load_plugins()
    add(Entry(_caller(), name, factory, summary))


def _caller() -> str:
    """Return the name of the module that called the caller of this function."""
    return str(sys._getframe(2).f_globals.get("__name__", "__main__"))
