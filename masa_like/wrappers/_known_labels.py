"""Which labels an environment can produce, where that can be told."""

from masa_like.constraints import Constraint
from masa_like.constraints.spelling import check_cost_fn, check_labels, named_labels
from masa_like.errors import NoModelError
from masa_like.labels import Labels
from masa_like.wrappers._labelled import LabelledEnv
from masa_like.wrappers._model import labelled_model


def check_spelling(constraint: Constraint, labelled: LabelledEnv) -> Labels:
    """Refuse a constraint that names a label which the environment is known not to have.

    Returns:
        The labels that are known.
    """
    named = named_labels(constraint)
    own = _own_labels(labelled, search=bool(named))
    known = (own or frozenset()) | (constraint._known_labels or frozenset())
    if own is not None or constraint._known_labels is not None:
        check_labels(named, known)
        check_cost_fn(constraint.monitor.cost_fn, known)
    if own is None:
        labelled._promised |= known
    return known


def _own_labels(labelled: LabelledEnv, search: bool) -> Labels | None:
    """With `search`, a `label_fn` that declares no `names` is called on each state of the model."""
    declared = getattr(labelled.label_fn, "names", None)
    if isinstance(declared, frozenset):
        return declared
    if not search:
        return None
    try:
        return labelled_model(labelled).label_names
    except NoModelError:
        return None
