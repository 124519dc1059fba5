"""From a user's `label_fn` to checked labels, for one step or for a whole model."""

import inspect
import pickle
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from masa_like._checks import function, parameters
from masa_like.constraints.named import ConstraintSet
from masa_like.constraints.options import awaits_cost_fn, missing_cost_fn
from masa_like.constraints.spelling import check_cost_fn, check_labels, check_produced, named_labels
from masa_like.core.randomness import Generators
from masa_like.errors import USE_EVALUATE, InvalidTypeError, NoModelError
from masa_like.labels import LabelFn, Labels, as_labels
from masa_like.models import TabularMDP
from masa_like.models.labelling import Labelling

_CONTEXT = ("action", "info", "env")
_NO_LABELS: Labels = frozenset()
_Result = TypeVar("_Result")


class Labeller:
    """Gives the labels of each state.

    Attributes:
        label_fn: The user's function.
        context: Which of `action`, `info` and `env` it asks for.
        table: The labels by observation, if `label_fn` is a model's own table.
        known: The labels that the environment is known to have.
    """

    def __init__(self, label_fn: LabelFn) -> None:
        self.known = _NO_LABELS
        # The `known_labels` that nothing could check in advance, and others that passed since.
        self._promised = _NO_LABELS
        self._passed: set[str] = set()
        self.use(label_fn)

    def use(self, label_fn: LabelFn) -> None:
        """Take the labels from this function from now on."""
        self.context = _context_parameters(function("label_fn", label_fn))
        self.label_fn = label_fn
        self.table = label_fn.table if type(label_fn) is Labelling else None
        self._by_observation: list[Labels] = []
        self._inputs: dict[str, bytes] | None = None

    def labels(self, obs: Any, action: Any, info: Mapping[str, Any], env: Any) -> Labels:
        """Return the labels of a state. The action is None at reset."""
        if self.context:
            context = {"action": action, "info": info, "env": getattr(env, "unwrapped", env)}
            given = self.label_fn(obs, **{key: context[key] for key in self.context})
        else:
            given = self.label_fn(obs)
        if type(given) is set and not given:  # Most states, and this way quickly.
            return _NO_LABELS
        labels = as_labels(given)
        if self._promised and not labels <= self._passed:
            check_produced(labels, self._promised)
            self._passed |= labels
        return labels

    def label(self, model: TabularMDP) -> TabularMDP:
        """Return `model` with these labels. The table is kept until `label_fn`'s inputs change."""
        if self.context:
            raise NoModelError(
                f"label_fn reads {' and '.join(self.context)}, but a model's labels depend on "
                f"the observation alone. {USE_EVALUATE}"
            )
        if self.label_fn == model._labelling:
            return model
        before, count = _variables(self.label_fn), model._n_observations
        is_current = self._inputs is not None and self._inputs.items() <= (before or {}).items()
        if not (before is not None and is_current and len(self._by_observation) == count):
            self._by_observation = tabulated("label_fn", self.label_fn, range(count), as_labels)
            # What the function changed itself, such as a count of its calls, is not an input.
            after = _variables(self.label_fn) or {}
            self._inputs = None if before is None else dict(before.items() & after.items())
        table = map(self._by_observation.__getitem__, model._observations.tolist())
        return replace(model, _labelling=Labelling(table, getattr(self.label_fn, "names", ())))

    def check_names(self, constraints: ConstraintSet, model: Callable[[], TabularMDP]) -> None:
        """Refuse a constraint that names a label which the environment is known not to have.

        Args:
            constraints: The constraints that will read these labels.
            model: Returns the environment's finite model, or raises `NoModelError`.
        """
        for part in constraints.parts:
            if awaits_cost_fn(part):
                missing_cost_fn()
            named, own = named_labels(part), getattr(self.label_fn, "names", None)
            if not isinstance(own, frozenset):
                own = None
                with suppress(NoModelError):
                    own = self.label(model()).label_names if named else None
            known = (own or _NO_LABELS) | (part._known_labels or _NO_LABELS)
            if own is not None or part._known_labels is not None:
                check_labels(named, known)
                check_cost_fn(part.cost_fn, known)
            if own is None:
                self._promised |= known
            self.known |= known


def needs_label_fn(constraints: ConstraintSet, signals: Mapping[str, Any]) -> bool:
    """Return whether the constraints read a label that only a `label_fn` can give."""
    return constraints.monitor.reads_labels


def tabulated(
    what: str, function: Callable[[Any], Any], inputs: Sequence[Any], read: Callable[[Any], _Result]
) -> list[_Result]:
    """Return a user's function as a table, unless one answer cannot stand for all its answers."""

    generators = Generators(function)
    before = generators.fingerprint()
    table = [read(function(each)) for each in inputs]
    between = generators.fingerprint()
    again = [read(function(each)) for each in reversed(inputs)]
    # A draw in one pass alone is another thread's.
    if before != between != generators.fingerprint() or table != again[::-1]:
        raise NoModelError(
            f"{what} is random or has a memory, so no finite model describes it. {USE_EVALUATE}"
        )
    return table


def _variables(label_fn: LabelFn) -> dict[str, bytes] | None:
    """Return the values outside a function that it can read, or None if they cannot be copied."""
    import cloudpickle

    if inspect.isfunction(label_fn):
        outer = inspect.getclosurevars(label_fn)
        values = {**outer.globals, **outer.nonlocals, "": label_fn.__defaults__}
    else:
        values = getattr(getattr(label_fn, "__self__", label_fn), "__dict__", None) or {
            "": label_fn
        }
    try:
        return {name: cloudpickle.dumps(value) for name, value in values.items()}
    except (pickle.PickleError, AttributeError, RuntimeError, TypeError, ValueError):
        return None


def _context_parameters(label_fn: LabelFn) -> tuple[str, ...]:
    """Return which of `action`, `info` and `env` the function asks for."""
    declared = parameters(label_fn)
    if declared is None:
        return ()
    usage = "It takes the observation first, then any of action, info and env by those names."
    if not declared or declared[0].name in _CONTEXT:
        raise InvalidTypeError(f"label_fn has no parameter for the observation. {usage}")
    for parameter in declared[1:]:
        variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.default is parameter.empty and not variadic and parameter.name not in _CONTEXT:
            raise InvalidTypeError(f"label_fn has the parameter {parameter.name!r}. {usage}")
    return tuple(parameter.name for parameter in declared[1:] if parameter.name in _CONTEXT)
