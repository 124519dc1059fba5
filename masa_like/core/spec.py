"""What a task asks, apart from any environment."""

from dataclasses import dataclass, replace

from masa_like.constraints import Constraint
from masa_like.constraints.formula import has_margin
from masa_like.constraints.monitor import declared_labels
from masa_like.constraints.named import ConstraintSet, FiniteTask
from masa_like.core.labeller import Labeller
from masa_like.core.tabulation import tabulated
from masa_like.errors import USE_EVALUATE, FormulaError, LimitError, NoModelError
from masa_like.labels import TERMINATED, LabelCost, Labels, as_cost
from masa_like.models import TabularMDP
from masa_like.models.labelling import Labelling


class _NoTableError(LimitError, NoModelError):
    """A limit to exact analysis, where whatever can do without a model goes on."""


@dataclass(frozen=True)
class SafetySpec:
    """The labels, the constraints and the step limit of a task."""

    labeller: Labeller
    constraints: ConstraintSet
    horizon: int | None

    def __post_init__(self) -> None:
        self.require_time()

    def require_time(self, missing: Labels = frozenset(), until: int = 0) -> None:
        """Refuse a rule that starts too late to do its job. `missing` start at `until`."""
        for name, part in self.constraints.items():
            if part._is_old:
                continue
            rule = f"The rule{f' {name!r}' * self.constraints.named}"
            own = {x: max(at, until * (x in missing)) for x, at in self.starts_of(part).items()}
            start, formula = max(own.values(), default=0), part.monitor._starts
            for step in {0, *own.values()} if start else ():
                if formula and formula.loses(unknown := frozenset(x for x in own if own[x] > step)):
                    raise FormulaError(
                        f"{rule} has to wait until {min(unknown)} has a value, and its other parts "
                        "would miss the first states. Give that part a constraint of its own, in "
                        "a dict of named constraints."
                    )
            if (deadline := part.monitor._deadline) and start and formula:
                start, deadline = formula.latest(own)
            if self.horizon is not None and (needed := start + deadline) > self.horizon:
                late = f", as it starts at step {start:,}, when its signals have values"
                raise FormulaError(
                    f"{rule} has a window that cannot fail before step {needed:,}"
                    f"{late * bool(start)}, but episodes stop at step {self.horizon:,}. Shorten "
                    f"the window, or pass horizon={needed}. For a goal that must be met before "
                    "the episode ends, use the ltlf constraint."
                )

    def starts_of(self, part: Constraint) -> dict[str, int]:
        """Return the first step at which each label of a constraint can have a value."""
        starts = {} if self.labeller.conditions is None else self.labeller.conditions.starts
        return {label: starts.get(label, 0) for label in declared_labels(part.monitor)}

    @property
    def has_margins(self) -> bool:
        """Whether a judge gives some constraint a margin."""
        return any(map(has_margin, self.constraints.monitor.monitors))

    def task_on(self, model: TabularMDP) -> FiniteTask:
        """Return the finite task on `model`, or raise `NoModelError` with why there is none."""
        from masa_like.logic import DFACostFn

        model = self.labeller.label(model)
        if not all(part.monitor.has_table for part in self.constraints.parts):
            from masa_like.logic.limits import MOST_STATES, SMALLER

            raise _NoTableError(
                "Exact analysis needs the formula's automaton, within the limit of "
                f"{MOST_STATES:,} states, and obs_type='none' or 'discrete'. {SMALLER} "
                f"{USE_EVALUATE}"
            )
        if self.constraints.monitor.reads_info:
            raise NoModelError(
                f"The constraint reads `info`, which a finite model does not have. {USE_EVALUATE}"
            )
        for part in self.constraints.parts:
            if callable(part.cost_fn) and not isinstance(part.cost_fn, LabelCost | DFACostFn):
                tabulated("cost_fn", part.cost_fn, model._labelling.letters, as_cost)
        if self.horizon is None:
            raise NoModelError("The environment has no horizon. Put a TimeLimit innermost.")
        if self.constraints.monitor._reads_end:
            model = _with_ends_marked(model)
        return FiniteTask(model, self.constraints, self.horizon)


def _with_ends_marked(model: TabularMDP) -> TabularMDP:
    pairs = zip(model._labelling.table, model.terminal.tolist(), strict=True)
    labelling = Labelling(labels | {TERMINATED} if ends else labels for labels, ends in pairs)
    labelling.names = model.label_names
    return replace(model, _labelling=labelling)
