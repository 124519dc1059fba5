"""The built-in constraints, registered as a plugin's would be."""

from collections.abc import Callable

from masa_like.plugins._hooks import hookimpl

_CONSTRAINTS = (
    ("cmdp", "accumulators", "The total cost stays within a budget"),
    ("prob", "accumulators", "At most a fraction of the states seen have a cost"),
    ("reach_avoid", "reach_avoid", "One label is reached before another is met"),
    ("ltl_safety", "ltl_safety", "A safety formula, or an automaton, is never violated"),
    ("pctl", "pctl", "The chance of a path formula, or of any cost, stays within a bound"),
)


@hookimpl
def masa_like_register_constraints(register: Callable[..., None]) -> None:
    for name, module, summary in _CONSTRAINTS:
        register(name, f"masa_like.constraints.{module}:{name}", summary=summary)
