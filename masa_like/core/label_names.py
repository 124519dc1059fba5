"""Checking the labels that constraints name against those that can come."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

from masa_like._checks import near_matches
from masa_like.constraints.monitor import declared_labels, reads_any_label, reads_given_labels
from masa_like.constraints.named import ConstraintSet
from masa_like.constraints.options import awaits_cost_fn, missing_cost_fn
from masa_like.constraints.spelling import (
    check_cost_fn,
    check_labels,
    joined_operators,
    labels_read,
    named_labels,
)
from masa_like.core.labeller import Labeller
from masa_like.errors import (
    FormulaError,
    NoModelError,
)
from masa_like.labels import (
    CostFn,
    Labels,
    no_labels,
)
from masa_like.models import TabularMDP

_NO_LABELS: Labels = frozenset()


def check_label_names(
    labeller: Labeller,
    constraints: ConstraintSet,
    model: Callable[[], TabularMDP] | None = None,
    columns: Collection[str] = (),
) -> None:
    """Watch the constraints' signals, and refuse a name that is known not to exist.

    Args:
        labeller: What will give the labels.
        constraints: The constraints that will read these labels.
        model: Returns the environment's finite model, or raises `NoModelError`.
        columns: The signals that are a log's columns, which it turns into labels itlabeller.
    """
    signals = frozenset(labeller.signals)
    labeller.configure(constraints)
    labeller._marks_end |= constraints.monitor._reads_end
    for part in constraints.parts:
        if awaits_cost_fn(part):
            missing_cost_fn()
        # A function does not say which labels it reads, so it gets every signal that is one.
        offered = signals.difference(columns) if reads_any_label(part.monitor) else _NO_LABELS
        charged = labels_read(part.cost_fn, offered)
        labeller.watch([*declared_labels(part.monitor), *charged], offered)
    of_the_model: Labels | None = None
    for part in constraints.parts:
        named, own = named_labels(part), getattr(labeller.label_fn, "names", None)
        if not isinstance(own, frozenset):
            own = _NO_LABELS if labeller.label_fn is no_labels and signals else None
            if named - signals and own is None and model is not None:
                if of_the_model is None:
                    with suppress(NoModelError):
                        of_the_model = labeller._with_given_labels(model()).label_names
                own = of_the_model
        known = (own or _NO_LABELS) | (part._known_labels or _NO_LABELS)
        labeller._refuse_forbidden((own or _NO_LABELS) | (named - signals))
        joined = joined_operators(part, known | signals)
        for rest in sorted(joined.keys() & (known | signals)):
            raise FormulaError(joined[rest])
        labeller._forbidden |= joined
        if own is not None or part._known_labels is not None:
            check_labels(named, known | signals)
            check_cost_fn(part.cost_fn, known | signals)
        if own is None:
            labeller._promised |= known
            _refuse_near_signals(labeller, named - known - signals, part.cost_fn, known)
        labeller.known |= known
    labeller._forget()


def _refuse_near_signals(
    labeller: Labeller, unchecked: Labels, cost_fn: CostFn, known: Labels
) -> None:
    """Refuse a label that nothing vouches for, if it looks like a signal that nothing reads."""
    unread = frozenset(labeller.signals).difference(getattr(labeller.conditions, "names", ()))
    unread |= getattr(labeller.conditions, "optional", _NO_LABELS)
    check_labels((x for x in unchecked if near_matches(x, unread, cutoff=0.75)), unread)
    if unread and not known:
        check_cost_fn(cost_fn, unread)


def needs_label_fn(constraints: ConstraintSet, signals: Mapping[str, object]) -> bool:
    """Return whether the constraints read a label that only a `label_fn` can give."""
    names = [name for name in signals if isinstance(name, str)]
    for part in constraints.parts:
        if reads_given_labels(part.monitor):
            named = named_labels(part) or labels_read(part.cost_fn, names)
            # A near miss of a signal is left to `check_names`, which can say so.
            if not named or not all(near_matches(label, names) for label in named):
                return True
    return False
