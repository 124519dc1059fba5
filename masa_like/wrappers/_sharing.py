"""Giving the copies of a vector one set of multipliers, though each was wrapped on its own."""

import inspect
from typing import Any
from weakref import WeakKeyDictionary

from masa_like.errors import InvalidValueError
from masa_like.wrappers._penaliser import Multipliers

# The modules in which vectors reset their copies: in this process, and in a worker each.
_IN_PROCESS = {
    "gymnasium.vector.sync_vector_env",
    "masa_like.wrappers._list_vec",
    "stable_baselines3.common.vec_env.dummy_vec_env",
}
_IN_WORKERS = {
    "gymnasium.vector.async_vector_env": "make_vec_env(...)",
    "stable_baselines3.common.vec_env.subproc_vec_env": "SubprocVecEnv(...)",
}

_OF_VECTOR: WeakKeyDictionary[Any, Multipliers] = WeakKeyDictionary()


def shared_with_other_copies(own: Multipliers) -> Multipliers:
    """Return the multipliers of the vector that is resetting the caller, or `own` if none is."""
    vector = _calling_vector()
    shared = own if vector is None else _OF_VECTOR.setdefault(vector, own)
    if shared is not own:
        if (shared.bounds, shared.gains) != (own.bounds, own.gains):
            raise InvalidValueError(
                "The copies of a vector share their multipliers, but these differ in their bounds "
                "or in the settings of LagrangianWrapper. Make them alike, or use two vectors."
            )
        if _episodes(own) > _episodes(shared):  # Only this copy has loaded a file.
            shared.controllers = own.controllers
    return shared


def _episodes(multipliers: Multipliers) -> int:
    return sum(controller.episodes for controller in multipliers.controllers.values())


def _calling_vector() -> Any:
    """No vector tells a copy that it is one, so this looks at who is calling."""
    frame = inspect.currentframe()
    while frame is not None:
        module = frame.f_globals.get("__name__")
        if module in _IN_WORKERS:
            raise InvalidValueError(
                "This LagrangianWrapper is in a worker process, so it cannot share its multipliers "
                "with the other copies. Take it off the copies, and wrap the vector itself: "
                f"LagrangianWrapper({_IN_WORKERS[module]})."
            )
        if module in _IN_PROCESS and "self" in frame.f_locals:
            return frame.f_locals["self"]
        frame = frame.f_back
    return None
