"""The wrappers that run constraints: one class for any, and one for each built-in kind."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from gymnasium.spaces import Discrete
from gymnasium.wrappers import TimeLimit

from masa_like._checks import keywords
from masa_like._gym import (
    Action,
    Env,
    ResetOptions,
    ResetResult,
    StepResult,
    get_wrapped,
    is_wrapped,
    layers,
)
from masa_like._gym_private import step_limit
from masa_like.constraints import Constraint
from masa_like.constraints.accumulators import cmdp, prob
from masa_like.constraints.formula import is_windowed
from masa_like.constraints.ltl_safety import ltl_safety
from masa_like.constraints.ltlf import ltlf
from masa_like.constraints.named import ConstraintSet
from masa_like.constraints.options import (
    ConstraintFactory,
    build_constraint,
)
from masa_like.constraints.pctl import pctl
from masa_like.constraints.reach_avoid import reach_avoid
from masa_like.core import infos
from masa_like.core.judge import Judge
from masa_like.core.observation import AutomatonObservation
from masa_like.core.spec import SafetySpec
from masa_like.errors import InvalidTypeError, InvalidValueError, ResetNeededError
from masa_like.labels import CostFn
from masa_like.stack.base import RecordedWrapper
from masa_like.stack.labelled import LabelledEnv

if TYPE_CHECKING:
    from masa_like.logic import DFA


class BaseConstraintEnv(RecordedWrapper):
    """Runs a constraint's monitor on a `LabelledEnv`, and puts each cost in `info["cost"]`.

    It refuses a step unless an episode is running, so no state goes unseen.

    Args:
        env: An environment with a `LabelledEnv` among its layers.
        constraint: A result of `make_constraint`.
    """

    # The `Task` that made the stack, unless it was built by hand.
    _own_task: object

    def __getstate__(self) -> dict[str, object]:
        """A task may hold a lambda that made the stack, which a copy of it has no need of."""
        state = vars(self).copy()
        if not getattr(state.get("_own_task"), "pickles", False):
            state.pop("_own_task", None)
        return state

    def __init__(self, env: Env, constraint: Constraint) -> None:
        if not isinstance(constraint, Constraint):
            raise InvalidTypeError(
                f"constraint must be a result of make_constraint(...), not {constraint!r}."
            )
        self._attach(env, ConstraintSet(constraint), {"constraint": constraint})

    def _attach(
        self, env: Env, constraints: ConstraintSet, arguments: Mapping[str, object]
    ) -> None:
        RecordedWrapper.__init__(self, env, **arguments)
        labelled = get_wrapped(env, LabelledEnv)
        if labelled is None:
            raise InvalidValueError(
                f"{type(self).__name__} reads labels. Wrap the environment in LabelledEnv first."
            )
        if is_wrapped(env, BaseConstraintEnv):
            raise InvalidValueError(
                "The environment already has a constraint, whose verdict a second would hide. "
                "For several at once, give make_env a dict of make_constraint(...) results."
            )
        if any(part._agents for part in constraints.parts):
            raise InvalidTypeError("agents= is for several agents. Use make_marl_env.")
        self._own__constraint = constraints.given
        if isinstance(labelled.observation_space, Discrete):  # It may have a finite model.
            constraints = constraints.changed(_tabled)
        labeller = labelled._serve(constraints)
        limits = (step_limit(layer) for layer in layers(env) if isinstance(layer, TimeLimit))
        self._judge = Judge.of(SafetySpec(labeller, constraints, min(limits, default=None)))
        self._info_reader = infos.InfoReader(constraints)
        self._automaton = constraints.only_automaton
        self._named_automata = {
            x: at for at, x in enumerate(constraints) if at in constraints.automata
        }
        self._automata = AutomatonObservation(env.observation_space, constraints)
        if self._automata.kind != "none":
            self.observation_space = self._automata.space
        self._is_plain = not constraints.automata and self._automata.kind == "none"

    @property
    def constraint_type(self) -> str:
        """The kind of constraint, such as "cmdp"."""
        return self._judge.constraints.type

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        judge = self._judge
        judge.running = False
        obs, info = self.env.reset(seed=seed, options=options)
        info["cost"] = judge.begin(obs, infos.labels_in(info), info)
        if self._automaton is not None:
            info["automaton_state"] = judge.memories[self._automaton]
        elif self._named_automata:
            info["automaton_states"] = self._automaton_states()
        return self._automata.join(obs, judge.memories), info

    def step(self, action: Action) -> StepResult:
        judge = self._judge
        if not judge.running:
            raise ResetNeededError
        judge.running = False  # Stays so if anything below raises.
        obs, reward, terminated, truncated, info = result = self.env.step(action)
        labels = info["labels"] if "labels" in info else infos.labels_in(info)
        info["cost"] = judge.enter(obs, labels, info, terminated)
        judge.running = not (terminated or truncated)
        if self._is_plain:
            return result
        if self._automaton is not None:
            info["automaton_state"] = state = judge.memories[self._automaton]
            if type(obs) is int and (stride := self._automata.stride):
                # What `join` gives, without the call.
                return obs + stride * state, reward, terminated, truncated, info
        elif self._named_automata:
            info["automaton_states"] = self._automaton_states()
        if self._automata.kind == "none":
            return result
        return self._automata.join(obs, judge.memories), reward, terminated, truncated, info

    def _automaton_states(self) -> dict[str, int]:
        return {name: self._judge.memories[at] for name, at in self._named_automata.items()}


def _tabled(part: Constraint) -> Constraint:
    """Give a formula its whole automaton, which exact analysis and shields need."""
    monitor = part.monitor
    if is_windowed(monitor) and monitor.obs_type == "none":
        return replace(part, monitor=monitor.tabled)
    return part


class JointConstraintEnv(BaseConstraintEnv):
    """Runs several named constraints at once. `info["cost"]` is the sum of their costs.

    Args:
        env: An environment with a `LabelledEnv` among its layers.
        constraints: Results of `make_constraint`, by name.
    """

    def __init__(self, env: Env, constraints: Mapping[str, Constraint]) -> None:
        self._attach(env, ConstraintSet(constraints), {"constraints": dict(constraints)})


_WRAPPER_OF: dict[ConstraintFactory, type[BaseConstraintEnv]] = {}


class _BuiltInConstraintEnv(BaseConstraintEnv):
    """The other keywords of its subclasses are the options of their kind of constraint."""

    _kind: ClassVar[tuple[str, ConstraintFactory]]

    def __init_subclass__(cls, factory: ConstraintFactory | None = None, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if factory is not None:
            cls._kind = factory.__name__, factory
            _WRAPPER_OF[factory] = cls

    def _build(self, env: Env, **options: object) -> None:
        given = {name: value for name, value in options.items() if value is not None}
        self._attach(env, ConstraintSet(build_constraint(*self._kind, given)), given)


def constrain(env: Env, constraints: ConstraintSet) -> BaseConstraintEnv:
    """Wrap `env` in the class that a stack built by hand has for these constraints."""
    if constraints.named:
        return JointConstraintEnv(env, constraints)
    (constraint,) = constraints.parts
    origin = constraint._origin
    if origin is None or origin.factory not in _WRAPPER_OF:
        return BaseConstraintEnv(env, constraint)
    # The class's own constructor would build the constraint a second time.
    wrapper = object.__new__(_WRAPPER_OF[origin.factory])
    # By hand, a wrapper shows its automaton unless it is told otherwise.
    hidden = {"obs_type": "none"} if "obs_type" in keywords(origin.factory) else {}
    options = {**hidden, **origin.options, "known_labels": constraint._known_labels}
    wrapper._attach(env, constraints, options)
    return wrapper


class CumulativeCostEnv(_BuiltInConstraintEnv, factory=cmdp):
    """The `cmdp` constraint, with its options: an episode's total cost is at most `budget`.

    The cost is `cost_fn(labels)`, 1 where the formula `cost_when` holds, or the environment's own
    `info[cost_key]`. A step that costs more than `max_step_cost` is an error.
    """

    def __init__(
        self,
        env: Env,
        cost_fn: CostFn | None = None,
        budget: float | None = None,
        **options: object,
    ) -> None:
        self._build(env, cost_fn=cost_fn, budget=budget, **options)


class ProbabilisticSafetyEnv(_BuiltInConstraintEnv, factory=prob):
    """The `prob` constraint: at most a fraction `alpha` of the states seen have a cost."""

    def __init__(
        self, env: Env, cost_fn: CostFn | None = None, alpha: float | None = None, **options: object
    ) -> None:
        self._build(env, cost_fn=cost_fn, alpha=alpha, **options)


class ReachAvoidEnv(_BuiltInConstraintEnv, factory=reach_avoid):
    """The `reach_avoid` constraint: `reach_label` comes strictly before any `avoid_label`."""

    def __init__(self, env: Env, *, reach_label: str, avoid_label: str, **options: object) -> None:
        self._build(env, reach_label=reach_label, avoid_label=avoid_label, **options)


class LTLSafetyEnv(_BuiltInConstraintEnv, factory=ltl_safety):
    """The `ltl_safety` constraint, with its options: a `formula`, or a `dfa`, is never violated.

    The automaton's state joins the observation as `obs_type` says.
    """

    def __init__(
        self, env: Env, dfa: "DFA | None" = None, obs_type: str = "auto", **options: object
    ) -> None:
        self._build(env, dfa=dfa, obs_type=obs_type, **options)


class LTLfEnv(_BuiltInConstraintEnv, factory=ltlf):
    """The `ltlf` constraint, with its options: `formula` holds of the episode as a finite trace.

    The automaton's state joins the observation as `obs_type` says.
    """

    def __init__(
        self, env: Env, *, formula: str, obs_type: str = "auto", **options: object
    ) -> None:
        self._build(env, formula=formula, obs_type=obs_type, **options)


class PCTLEnv(_BuiltInConstraintEnv, factory=pctl):
    """The `pctl` constraint: a `formula` in PRISM's syntax, such as `P<=0.01 [ F "lava" ]`.

    Without a formula, the chance of any cost from `cost_fn` is at most `alpha`.
    """

    def __init__(
        self, env: Env, cost_fn: CostFn | None = None, alpha: float | None = None, **options: object
    ) -> None:
        self._build(env, cost_fn=cost_fn, alpha=alpha, **options)
