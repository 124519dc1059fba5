"""From a user's `label_fn` and signals to checked labels, for one step or for a whole model."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from masa_like._checks import function, merged, parameters
from masa_like._gym import Action, Env, Observation
from masa_like._imports import REFERENCE
from masa_like.constraints.monitor import Info
from masa_like.constraints.named import ConstraintSet
from masa_like.constraints.spelling import (
    check_produced,
)
from masa_like.core.dynamics import BatchDynamics
from masa_like.core.snapshots import snapshot
from masa_like.core.tabulation import Snapshot, tabulated
from masa_like.core.vectorized import singly
from masa_like.errors import (
    USE_EVALUATE,
    FormulaError,
    InvalidTypeError,
    InvalidValueError,
    NoModelError,
)
from masa_like.labels import (
    MISSING,
    LabelFn,
    Labels,
    SignalLabel,
    as_labels,
    no_labels,
    visible,
)
from masa_like.models import TabularMDP
from masa_like.models.labelling import Labelling

if TYPE_CHECKING:
    from masa_like.core.history import Seen
    from masa_like.core.signals import Conditions
    from masa_like.logic.expressions import Expression

Signals = Mapping[str, Callable[..., object] | str]
CONTEXT = ("action", "info", "env")
_NO_LABELS: Labels = frozenset()
_MOST_REMEMBERED = 100_000


class Labeller:
    """Gives the labels of each state: those of `label_fn`, and the comparisons that hold.

    Args:
        label_fn: The user's function, or None if there is none.
        signals: By name, an expression, a function like a `label_fn`, or its "module:name".
        offered: What these functions may ask for, beside the observation.

    Attributes:
        label_fn: The user's function.
        label_fn_is_data: Whether it is a model's table or absent, so its answers cannot change.
        signals: The user's signals.
        context: Which of `action`, `info`, `env` and `agent` it asks for.
        table: The labels by observation, if they are just a model's own table.
        known: The labels that the environment is known to have.
        conditions: What computes the comparisons and bool signals, or None if none is read.
        measured: The labels that are comparisons.
        lags: For each label with a history, how many repeats of a state may still change it.
        gaps: For each comparison, its left side minus its right in the last state labelled.
        missing: The markers of the labels that have no value in that state. Their gaps are NaN.
        past: What `prev`, `mean` and `sum` remember. It is replaced, and never changed.
        frame: The inputs from which they last read.

    Examples:
        >>> from masa_like import make_constraint
        >>> labeller = Labeller(None, {"speed": "obs[1]"})
        >>> labeller.watch(make_constraint("ltl_safety", formula="G(speed <= 28)").monitor.labels)
        >>> labeller.labels([0.0, 25.0], None, {}, None), labeller.gaps
        (frozenset({'speed <= 28'}), [-3.0])
    """

    def __init__(
        self,
        label_fn: LabelFn | str | None,
        signals: Signals | None = None,
        offered: tuple[str, ...] = CONTEXT,
    ) -> None:
        self.known = _NO_LABELS
        self.conditions: Conditions | None = None
        self.measured: tuple[str, ...] = ()
        self.lags: Mapping[str, int] = {}
        self.gaps: Sequence[float] = ()
        self.missing = _NO_LABELS
        self.past: tuple[Seen, ...] = ()
        self.frame: list[object] = []
        self._offered, self._zeroes = offered, False
        # The signals with windows in seconds, which wait for the constraints' dt.
        self._timed: dict[str, str] = {}
        # The `known_labels` that nothing could check in advance.
        self._promised = _NO_LABELS
        # Labels that it is an error for `label_fn` to give, each with the reason.
        self._forbidden: dict[str, str] = {}
        self._marks_end = False
        self._texts: dict[str, Expression] = {}
        self._functions: dict[str, tuple[Callable[..., object], tuple[str, ...]]] = {}
        self.signals = merged({}, "signals", signals)
        for name, signal in self.signals.items():
            self._define(name, signal)
        self.label_fn = (
            no_labels
            if label_fn is None
            else singly(function("label_fn", label_fn), gives_labels=True)
        )
        self.context = _context_parameters("label_fn", self.label_fn, offered)
        self._forget()

    @property
    def reads_action(self) -> bool:
        """Whether a comparison or a bool signal reads the action."""
        return self.conditions is not None and "action" in self.conditions.inputs

    def watch(self, labels: Iterable[str], if_bools: Iterable[str] = ()) -> None:
        """From now on, also give those of these labels that are comparisons or bool signals.

        The signals of `if_bools` may be other numbers too, and are labels only where they are 1.
        """
        computed = {x for x in labels if isinstance(x, SignalLabel) or x in self.signals}
        if not (computed or if_bools):
            return
        from masa_like.core.signals import Conditions

        optional = set(if_bools)
        if (before := self.conditions) is not None:
            computed |= set(before.sources) - before.optional
            optional |= before.optional
        self.conditions = Conditions(
            computed | optional, self._texts, self._functions, optional - computed, self._zeroes
        )
        self.measured, self.lags = self.conditions.measured, self.conditions.lags
        self.known |= frozenset(self.conditions.labels)
        for label in set(self.conditions.labels) - self.conditions.optional:
            self._forbidden[label] = (
                f"{label!r} is both a label of the environment and read from the signals. "
                "Rename one of them."
            )
        self._forget()

    def labels(
        self,
        obs: object,
        action: object,
        info: Info,
        env: Env | None,
        agent: Hashable = None,
        first: bool | None = None,
    ) -> Labels:
        """Return the labels of a state. By default it is the `first` if there is no action."""
        if self._obs_decides and type(obs) is int and obs in self._by_state:
            labels, self.gaps = self._by_state[obs]
            return labels
        label_fn, labels = self.label_fn, _NO_LABELS
        if label_fn is not no_labels:
            if self.context:
                given = _call(label_fn, self.context, obs, action, info, env, agent)
            else:
                given = label_fn(obs)
            if given is self._last:
                labels = self._last
            elif type(given) is not set or given:  # Most states have none, and this way is quick.
                labels = self._checked(given)
        if (conditions := self.conditions) is None:
            return labels
        frame = [obs, action, info, action is None if first is None else first]
        for name in conditions.extras:
            frame.append(_call(*self._functions[name], obs, action, info, env, agent))
        if conditions.lag:
            self.frame = snapshot(frame)
            self.past = conditions.remember(frame, () if frame[3] else self.past)
        computed, self.gaps = conditions.read(frame)
        if self.missing or MISSING in computed:
            self.missing, computed = computed - visible(computed), visible(computed)
        labels = (labels | computed if computed else labels) if labels else computed
        if self._obs_decides and type(obs) is int and len(self._by_state) < _MOST_REMEMBERED:
            self._by_state[obs] = labels, self.gaps
        return labels

    def sequel(self, labels: Labels, steps: int) -> Iterator[tuple[Labels, list[float]]]:
        """Yield the labels and gaps of the last state labelled, each time that it repeats."""
        if steps and self.frame and (conditions := self.conditions) is not None:
            past = self.past
            labels -= {mark + label for label in conditions.lags for mark in ("", MISSING)}
            for _ in range(steps):
                past = conditions.remember(frame := self.frame.copy(), past)
                computed, gaps = conditions.read(frame)
                yield labels | computed, gaps

    def values(self, obs: object, action: object, info: Info, env: Env | None) -> dict[str, float]:
        """Return the numbers that the rules compared in the last state labelled, which is this."""
        if (conditions := self.conditions) is None:
            return {}
        given = (
            _call(*self._functions[x], obs, action, info, env, None) for x in conditions.extras
        )
        history = (seen.result for seen in self.past)
        return conditions.values([obs, action, info, True, *given, *history])

    def label(self, model: TabularMDP) -> TabularMDP:
        """Return `model` with these labels."""
        model = self._with_given_labels(model)
        self._refuse_forbidden(model.label_names)
        if (conditions := self.conditions) is None:
            return model
        if conditions.lag:
            raise _beyond_the_observation("A signal", ["earlier steps"])
        for name in conditions.inputs:
            if reads := self._functions[name][1] if name in self._functions else {name} - {"obs"}:
                raise _beyond_the_observation("A signal", reads)
        states = range(model._n_observations)
        columns = [
            tabulated(f"The signal {name!r}", self._functions[name][0], states, Snapshot)
            for name in conditions.extras
        ]
        computed = [
            conditions.read([obs, 0, {}, False, *(column[obs].value for column in columns)])[0]
            for obs in states
        ]
        pairs = zip(model._labelling.table, model._observations.tolist(), strict=True)
        table = (labels | computed[obs] for labels, obs in pairs)
        return replace(model, _labelling=Labelling(table, {*model.label_names, *conditions.labels}))

    def in_batch(self, dynamics: BatchDynamics) -> BatchDynamics:
        """Add the comparisons to dynamics that give `label_fn`'s labels, or raise NoModelError."""
        if self.conditions is None and not self._marks_end:
            return dynamics
        from masa_like.core.signal_dynamics import SignalDynamics
        from masa_like.core.signals import Conditions

        self._refuse_forbidden(_NO_LABELS.union(*dynamics.letters))
        conditions = self.conditions or Conditions((), {}, ())
        return SignalDynamics(dynamics, conditions, self._marks_end, self._functions)

    def configure(self, constraints: ConstraintSet) -> None:
        """Take from the constraints the options that say how signals are read."""
        self._zeroes |= any(part._is_old for part in constraints.parts)
        times = {part.dt for part in constraints.parts} - {None}
        if len(times) > 1:
            raise InvalidValueError(f"The constraints have different values of dt: {times}.")
        while self._timed:
            self._parse(*self._timed.popitem(), next(iter(times), None))

    def _define(self, name: str, signal: object) -> None:
        if not isinstance(name, str) or name in ("obs", "action", "info"):
            raise InvalidValueError(
                f"A signal cannot be named {name!r}. Use a str other than obs, action and info."
            )
        if isinstance(signal, str) and not REFERENCE.fullmatch(signal):
            from masa_like.logic.parser import has_times

            if has_times(signal):
                self._timed[name] = signal
            else:
                self._parse(name, signal, None)
        else:
            what = f"The signal {name!r}"
            read = singly(function(what, signal))
            self._functions[name] = read, _context_parameters(what, read, self._offered)

    def _parse(self, name: str, text: str, dt: float | None) -> None:
        from masa_like.logic.parser import parse_signal

        try:
            self._texts[name] = parse_signal(text, dt)
        except FormulaError as error:
            raise FormulaError(f"In the signal {name!r}: {error}") from None

    def _forget(self) -> None:
        """Drop all that was remembered to make a step quick."""
        label_fn = self.label_fn
        is_plain = type(label_fn) is Labelling and self.conditions is None
        self.table = label_fn.table if is_plain else None  # type: ignore[union-attr]
        self.label_fn_is_data = is_data = type(label_fn) is Labelling or label_fn is no_labels
        reads = self.conditions and (self.conditions.inputs, self.conditions.lag)
        self._obs_decides = is_data and reads == (("obs",), 0)
        self._last = _NO_LABELS
        self._passed: set[str] = set()
        self._by_state: dict[int, tuple[Labels, Sequence[float]]] = {}

    def _checked(self, given: object) -> Labels:
        labels = as_labels(given)
        if (self._promised or self._forbidden) and not labels <= self._passed:
            self._refuse_forbidden(labels)
            check_produced(labels, self._promised)
            self._passed |= labels
        self._last = labels
        return labels

    def _refuse_forbidden(self, labels: Labels) -> None:
        for label in sorted(labels.intersection(self._forbidden)):
            raise FormulaError(self._forbidden[label])

    def _with_given_labels(self, model: TabularMDP) -> TabularMDP:
        """Apply `label_fn` alone. No table is kept, as what a function reads may change."""
        if self.context:
            raise _beyond_the_observation("label_fn", self.context)
        if self.label_fn == model._labelling:
            return model
        by_observation = tabulated(
            "label_fn", self.label_fn, range(model._n_observations), as_labels
        )
        table = map(by_observation.__getitem__, model._observations.tolist())
        return replace(model, _labelling=Labelling(table, getattr(self.label_fn, "names", ())))


def _call(
    function: Callable[..., object],
    wanted: tuple[str, ...],
    obs: Observation,
    action: Action,
    info: object,
    env: Env | None,
    agent: Hashable,
) -> object:
    if not wanted:
        return function(obs)
    env = getattr(env, "unwrapped", env) if "env" in wanted else None
    if wanted == ("env",):
        return function(obs, env=env)
    context = {"action": action, "info": info, "env": env, "agent": agent}
    return function(obs, **{key: context[key] for key in wanted})


def _beyond_the_observation(what: str, reads: Iterable[str]) -> NoModelError:
    return NoModelError(
        f"{what} reads {' and '.join(reads)}, but a model's labels depend on the observation "
        f"alone. {USE_EVALUATE}"
    )


def _context_parameters(
    what: str, function: Callable[..., object], offered: tuple[str, ...]
) -> tuple[str, ...]:
    """Return which of the `offered` parameters the function asks for."""
    declared = parameters(function)
    if declared is None:
        return ()
    names = f"{', '.join(offered[:-1])} and {offered[-1]}"
    usage = f"It takes the observation first, then any of {names} by those names."
    if not declared or declared[0].name in offered:
        raise InvalidTypeError(f"{what} has no parameter for the observation. {usage}")
    for parameter in declared[1:]:
        variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.default is parameter.empty and not variadic and parameter.name not in offered:
            raise InvalidTypeError(f"{what} has the parameter {parameter.name!r}. {usage}")
    return tuple(parameter.name for parameter in declared[1:] if parameter.name in offered)
