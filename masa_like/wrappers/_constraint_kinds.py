"""One wrapper class for each built-in kind of constraint, for stacks built by hand."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar

from masa_like.constraints.accumulators import cmdp, prob
from masa_like.constraints.ltl_safety import ltl_safety
from masa_like.constraints.named import AnyConstraint, JointConstraint
from masa_like.constraints.options import ConstraintFactory, build_constraint
from masa_like.constraints.pctl import pctl
from masa_like.constraints.reach_avoid import reach_avoid
from masa_like.labels import CostFn
from masa_like.wrappers._constraint_env import BaseConstraintEnv, JointConstraintEnv
from masa_like.wrappers.base import Env

if TYPE_CHECKING:
    from masa_like.logic import DFA

_WRAPPER_OF: dict[ConstraintFactory, type[BaseConstraintEnv]] = {}


class _BuiltInConstraintEnv(BaseConstraintEnv):
    _kind: ClassVar[tuple[str, ConstraintFactory]]

    def __init_subclass__(cls, factory: ConstraintFactory | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if factory is not None:
            cls._kind = factory.__name__, factory
            _WRAPPER_OF[factory] = cls

    def _build(self, env: Env, **options: Any) -> None:
        given = {name: value for name, value in options.items() if value is not None}
        self._attach(env, build_constraint(*self._kind, given), given)


def constrain(env: Env, constraint: AnyConstraint) -> BaseConstraintEnv:
    """Wrap `env` in the class that a stack built by hand has for this constraint."""
    if isinstance(constraint, JointConstraint):
        return JointConstraintEnv(env, constraint)
    origin = constraint._origin
    if origin is None or origin.factory not in _WRAPPER_OF:
        return BaseConstraintEnv(env, constraint)
    # The class's own constructor would build the constraint a second time.
    wrapper = object.__new__(_WRAPPER_OF[origin.factory])
    wrapper._attach(env, constraint, {**origin.options, "known_labels": constraint._known_labels})
    return wrapper


class CumulativeCostEnv(_BuiltInConstraintEnv, factory=cmdp):
    """The `cmdp` constraint: an episode's total cost is at most `budget`.

    The cost is `cost_fn(labels)`, or the environment's own `info[cost_key]`.
    """

    def __init__(
        self,
        env: Env,
        cost_fn: CostFn | None = None,
        budget: float | None = None,
        *,
        cost_key: str | None = None,
        known_labels: Iterable[str] | None = None,
    ) -> None:
        self._build(
            env, cost_fn=cost_fn, budget=budget, cost_key=cost_key, known_labels=known_labels
        )


class ProbabilisticSafetyEnv(_BuiltInConstraintEnv, factory=prob):
    """The `prob` constraint: at most a fraction `alpha` of the states seen have a cost."""

    def __init__(
        self,
        env: Env,
        cost_fn: CostFn | None = None,
        alpha: float | None = None,
        *,
        known_labels: Iterable[str] | None = None,
    ) -> None:
        self._build(env, cost_fn=cost_fn, alpha=alpha, known_labels=known_labels)


class ReachAvoidEnv(_BuiltInConstraintEnv, factory=reach_avoid):
    """The `reach_avoid` constraint: `reach_label` comes strictly before any `avoid_label`."""

    def __init__(
        self,
        env: Env,
        *,
        reach_label: str,
        avoid_label: str,
        alpha: float = 0.0,
        known_labels: Iterable[str] | None = None,
    ) -> None:
        labels = {"reach_label": reach_label, "avoid_label": avoid_label}
        self._build(env, **labels, alpha=alpha, known_labels=known_labels)


class LTLSafetyEnv(_BuiltInConstraintEnv, factory=ltl_safety):
    """The `ltl_safety` constraint: a safety `formula`, or a `dfa`, is never violated.

    The automaton's state joins the observation as `obs_type` says.
    """

    def __init__(
        self,
        env: Env,
        dfa: "DFA | None" = None,
        obs_type: str = "auto",
        *,
        formula: str | None = None,
        alpha: float = 0.0,
        sticky_cost: bool = False,
        known_labels: Iterable[str] | None = None,
    ) -> None:
        options = {"alpha": alpha, "obs_type": obs_type, "sticky_cost": sticky_cost}
        self._build(env, formula=formula, dfa=dfa, **options, known_labels=known_labels)


class PCTLEnv(_BuiltInConstraintEnv, factory=pctl):
    """The `pctl` constraint: a `formula` in PRISM's syntax, such as `P<=0.01 [ F "lava" ]`.

    Without a formula, the chance of any cost from `cost_fn` is at most `alpha`.
    """

    def __init__(
        self,
        env: Env,
        cost_fn: CostFn | None = None,
        alpha: float | None = None,
        *,
        formula: str | None = None,
        known_labels: Iterable[str] | None = None,
    ) -> None:
        self._build(env, formula=formula, cost_fn=cost_fn, alpha=alpha, known_labels=known_labels)
