"""Finding a policy that remembers from one episode to the next, by running a few again."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from masa_like._arrays import Floats
from masa_like._gym import Action, Observation
from masa_like.core.doubts import Doubt
from masa_like.core.episode import Act
from masa_like.core.randomness import KINDS
from masa_like.core.snapshots import snapshot
from masa_like.evaluation._workers import digests, is_close, outline
from masa_like.policies.base import Policy
from masa_like.policies.functions import Function
from masa_like.policies.networks import Network

_EPISODES, _STEPS, _TRIES = 3, 1_000, 100
_Run = Callable[[int], object]
_FIX = "Pass an object with __call__ or predict, and a reset() that needs no arguments."


class _Episode(NamedTuple):
    """What a policy saw, and in turn what the shield had decided and what the policy chose."""

    seen: list[Observation]
    chosen: list[Floats]


class _Enough(Exception):
    """Ends an episode that is run again."""


class FirstEpisodes:
    """Keeps the first episodes of a run, in which a policy had least to remember.

    Args:
        policies: The policy, or that of each agent.
        filter_: The user's object in a shield, if there is one.

    Attributes:
        playing: An episode that was interrupted leaves this set. Nothing more is run then.
    """

    def __init__(self, policies: Iterable[Policy], filter_: object = None) -> None:
        # A network's only memory is the state that it returns.
        self._own = own = [
            x for x in policies if isinstance(x, Function) and not isinstance(x, Network)
        ]
        self._actors: dict[str, object] = {str(at): each.source for at, each in enumerate(own)}
        self._actors |= {} if filter_ is None else {"filter": filter_}
        self._who = "The policy" if filter_ is None else "The policy or the shield's filter"
        self._unreset = any(each.unreset for each in own)
        self._first: dict[int, _Episode] = {}
        self._again: _Episode | None = None
        self.playing = False

    def watch(self, act: Act, seed: int, filtered: Callable[[], object] = tuple) -> Act:
        """Return what acts in the episode of this seed. `filtered` gives a shield's last choice."""
        self.playing = True
        if self._again is not None:
            return self._repeating(act, self._again, filtered)
        kept = [len(each.seen) for each in self._first.values()]
        if not self._actors or seed in self._first or len(kept) == _EPISODES or sum(kept) >= _STEPS:
            return act
        seen, chosen = self._first[seed] = _Episode([], [])

        def noting(obs: Observation, step: int) -> Action:
            if step >= _STEPS:
                return act(obs, step)
            seen.append(snapshot(obs))
            chosen.append(outline(filtered()))
            chosen.append(outline(action := act(obs, step)))
            return action

        return noting

    @staticmethod
    def _repeating(act: Act, again: _Episode, filtered: Callable[[], object]) -> Act:
        seen, chosen = again

        def repeating(obs: Observation, step: int) -> Action:
            if step == len(seen):
                raise _Enough
            chosen.append(outline(filtered()))
            if outline(obs).tobytes() == outline(seen[step]).tobytes():
                chosen.append(outline(action := act(obs, step)))
                return action
            # The environment does not repeat, so the policy is shown what it saw the first time.
            for later in range(step, len(seen)):
                chosen.extend([outline(act(snapshot(seen[later]), later)), outline(())])
            raise _Enough

        return repeating

    def doubts(self, run: _Run) -> Iterator[Doubt]:
        """Have `run` play the episodes of those seeds again, after all the others."""
        if self.playing:
            return
        for seed, first in self._first.items():
            differs = _differ(first.chosen, self._rerun(run, seed))
            if (differs or self._unreset) and self._has_a_state(run, seed, differs):
                found = (
                    "acted otherwise when an episode was run again" if differs else "changes itself"
                )
                message = (
                    f"{self._who} {found}, so it seems to remember earlier episodes. Then the "
                    "sample does not show how a fresh start goes."
                )
                unreset = " Its reset() was not called." if self._unreset else ""
                yield Doubt("policy_memory", message + unreset, _FIX)
                return

    def _has_a_state(self, run: _Run, seed: int, differs: bool) -> bool:
        """Tell a memory from draws that no seed reaches, which leave no trace and never settle."""
        before, again = self._fresh_state(), self._rerun(run, seed)
        if before != self._fresh_state():
            return True
        tries = range(min(_TRIES, 5 * _STEPS // len(self._first[seed].seen)))
        return differs and not any(_differ(again, self._rerun(run, seed)) for _ in tries)

    def _fresh_state(self) -> dict[str, bytes]:
        for policy in self._own:
            policy.begin()
        return digests(self._actors, ignored=KINDS)

    def _rerun(self, run: _Run, seed: int) -> list[Floats]:
        self._again = again = _Episode(self._first[seed].seen, [])
        with suppress(_Enough):
            run(seed)
        self._again, self.playing = None, False
        return again.chosen


def _differ(one: list[Floats], other: list[Floats]) -> bool:
    pairs = zip(one, other, strict=False)
    return any(len(a) and len(b) and not is_close(a, b) for a, b in pairs)
