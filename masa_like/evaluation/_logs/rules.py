"""What the user asks of a log."""

import re
from collections.abc import Collection, Mapping
from itertools import chain

from masa_like._checks import merged, whole_number
from masa_like.constraints.monitor import declared_labels
from masa_like.core.labeller import Signals
from masa_like.errors import InvalidTypeError
from masa_like.evaluation._logs.layout import SPELLINGS, Layout, Named, checked
from masa_like.evaluation._logs.table import LogTable
from masa_like.factory import Task
from masa_like.labels import LabelFn, no_labels
from masa_like.plugins.choice import constraints_alone
from masa_like.plugins.entries import ConstraintChoice

QUOTED = r""""([^"]*)"|'([^']*)'"""
# These may hold only 0 and 1, but say something else. They are labels only for a rule that asks.
BOOKKEEPING = {"cost", "executed", *chain(*SPELLINGS.values())}


class LogRules:
    """The arguments of `evaluate_traces`, checked. `keywords` are suggested for a wrong option.

    Attributes:
        named: The user's names for the columns of `SPELLINGS`.
        words: The names in the rules, as they spell them. `read` has them in lower case.
        known: The names by which a header is found.
        has_functions: Whether a function reads the rows, and so may read any column.
        dt: The seconds a step, if the rules say.
    """

    def __init__(
        self,
        constraint: ConstraintChoice | Task,
        horizon: int | None = None,
        label_fn: LabelFn | str | None = None,
        signals: Signals | None = None,
        columns: Named | None = None,
        constraint_kwargs: Mapping[str, object] | None = None,
        keywords: Collection[str] = (),
    ) -> None:
        options = dict(constraint_kwargs or {})
        if isinstance(constraint, Task):
            if options or horizon or label_fn or signals:
                raise InvalidTypeError("The task has the rules. Change them with task.replace().")
            spec = constraint.judge().spec
            constraints, horizon, signals = spec.constraints, spec.horizon, spec.labeller.signals
            label_fn = None if spec.labeller.label_fn is no_labels else spec.labeller.label_fn
        else:
            constraints = constraints_alone(constraint, options, keywords)
        self.constraints, self.label_fn, self.named = constraints, label_fn, checked(columns)
        self.horizon = None if horizon is None else whole_number("horizon", horizon)
        self.signals = merged({}, "signals", signals)
        texts = [x for x in self.signals.values() if isinstance(x, str) and not _names_code(x)]
        self.has_functions = label_fn is not None or len(texts) < len(self.signals)
        texts += [x for part in constraints.parts for x in declared_labels(part.monitor)]
        found = (words for text in texts for words in re.findall(rf"{QUOTED}|(\w+)", text))
        self.words = {*map(str, texts), *map("".join, found)}
        self.read = set(map(str.lower, self.words))
        self.known = {
            *self.read,
            *BOOKKEEPING,
            "labels",
            *map(str.lower, chain(*self.named.values())),
        }
        self.dt = next((part.dt for part in constraints.parts if part.dt), None)

    def layout(self, table: LogTable) -> Layout:
        return Layout(table, self.named, self.read, self.dt is not None)


def _names_code(signal: str) -> bool:
    return bool(re.fullmatch(r"[\w.]+:[\w.]+", signal))
