"""Holding a finite task, which was tabulated once, against the environment as it runs."""

from collections.abc import Iterable
from typing import NoReturn

from masa_like._gym import StepResult
from masa_like.constraints.monitor import Accumulator
from masa_like.envs import TabularEnv
from masa_like.errors import USE_EVALUATE, InvalidValueError, NoModelError
from masa_like.labels import Labels, visible
from masa_like.stack.scan import Stack

_STATES_PER_RESET = 1_000


class ModelWatch:
    """Raises an error at a move, a label or a cost that the finite task does not have.

    Raises:
        NoModelError: If the labels depend on where the environment is, and not only on what they
            are asked about.
    """

    def __init__(self, stack: Stack) -> None:
        self._model, self._labeller = stack.finite.model, stack.spec.labeller
        self._base, self._judge = stack.env.unwrapped, stack.judge
        self._given_model = getattr(self._base, "model", None)
        self.is_fixed = stack.is_fixed
        self._labels = list(map(visible, self._model._labelling.table))
        # A shield on some of the constraints does not tabulate the comparisons of the others.
        self._others = self._judge.labeller.known - self._labeller.known - self._model.label_names
        self._cost_fns = {
            at: part.cost_fn
            for at, (name, part) in enumerate(self._judge.constraints.items())
            if name in stack.spec.constraints and isinstance(part.monitor, Accumulator)
        }
        self._costs = self._costs_now()
        self._moves: dict[int, set[tuple[int, bool]]] = {}
        self._state = self._next_asked = 0
        if not self.is_fixed and self._is_relabelled(range(self._model._n_observations)):
            raise NoModelError(
                "label_fn or a signal reads the environment, or has a memory, but a model's "
                f"labels depend on the observation alone. {USE_EVALUATE}"
            )

    def is_stale(self) -> bool:
        """Return whether the task has changed. A large model's states are asked about in turns."""
        if getattr(self._base, "model", None) is not self._given_model:
            return True
        if self.is_fixed:
            return False
        count, first = self._model._n_observations, self._next_asked
        self._next_asked += min(count, _STATES_PER_RESET)
        states = [int(self._judge.observation), *range(first, self._next_asked)]
        return self._costs != self._costs_now() or self._is_relabelled(x % count for x in states)

    def begin(self) -> bool:
        """Follow a reset, and return whether the model can start there."""
        self._state = int(self._judge.observation)
        return bool(self._model.initial[self._state])

    def follow(self, action: int, result: StepResult) -> None:
        """Follow a step."""
        model, before = self._model, self._state
        if (row := before * model.n_actions + action) not in self._moves:
            shown, copies = model._n_observations, model._copy_of
            self._moves[row] = {
                (state if state < shown else copies[state - shown], bool(model.terminal[state]))
                for state, _, _ in model._outcomes(row)
            }
        self._state = state = int(self._judge.observation)
        if (state, bool(result[2])) not in self._moves[row]:
            ending = "ended the episode in" if result[2] else "went on to"
            self.refuse(f"Action {action} in state {before} {ending} state {state}")
        if self.is_fixed:
            return
        if (labels := result[4]["labels"] - self._others) != self._labels[state]:
            self.refuse(f"State {state} has the labels {sorted(labels)}")
        for at in self._cost_fns:
            if (cost := self._judge.costs[at]) != self._costs[at, labels]:
                self.refuse(f"State {state} costs {cost:g}")

    def refuse(self, found: str) -> NoReturn:
        raise InvalidValueError(
            f"{found}, unlike in the finite model, so nothing that was computed from it holds. The "
            "environment must follow its model, and within an episode label_fn, the signals and "
            "cost_fn must give the same result for the same input."
        )

    def _costs_now(self) -> dict[tuple[int, Labels], float]:
        letters = set(map(visible, self._model._labelling.letters))
        return {(at, x): float(fn(x)) for at, fn in self._cost_fns.items() for x in letters}

    def _is_relabelled(self, states: Iterable[int]) -> bool:
        """Ask with the environment in each state, as it is when a real step asks."""
        own, labels = vars(self._base), self._labeller.labels
        # Gymnasium's toy-text environments keep their state as `s`.
        name, before = "_state" if isinstance(self._base, TabularEnv) else "s", own.copy()
        try:
            for state in states:
                own[name] = state
                if labels(state, None, {}, None) != self._labels[state]:
                    return True
            return False
        finally:
            own.pop(name, None)
            own.update(before)
