"""What an automaton must remember for the past operators.

`a since b` is the mirror of an until. Each step at which `b` holds vouches for a window of later
steps, for as long as `a` goes on holding. A *record* keeps those windows as the bits of an int.
If `a` or `b` speaks of the future, a window counts only if some demand is met, so a record maps
demands to windows. Without that, its one demand is TRUE.
"""

from collections.abc import Sequence
from functools import reduce

from masa_like.logic._diagrams import FALSE, TRUE, Diagrams
from masa_like.logic._progression import Past, Progression

Record = tuple[tuple[int, int], ...]
State = tuple[int, tuple[Record, ...]]


class WithPast:
    """Steps a demand together with a record for each past operator.

    Attributes:
        diagrams: The store in which `step` builds. Its leaves stand for states.
        initial: The leaf of the first state.
    """

    def __init__(self, progression: Progression, demand: int, pasts: Sequence[Past]) -> None:
        self._progression, self._pasts = progression, pasts
        self.diagrams = Diagrams(progression.diagrams.work)
        self._states: list[State] = [(FALSE, ()), (TRUE, ())]
        self._leaves: dict[State, int] = {}
        self.initial = self._leaf((demand, ((),) * len(pasts)))

    def can_end(self, leaf: int) -> bool:
        return self._progression.can_end(self._states[~leaf][0])

    def step(self, leaf: int) -> int:
        """Return the diagram of a state's successors."""
        if leaf in (FALSE, TRUE):
            return leaf
        demand, records = self._states[~leaf]
        progression, values = self._progression, dict[int, int]()
        done: dict[int, int] = {}

        def now(diagram: int) -> int:
            """Replace the variables of past operators, which are all above the labels."""
            if diagram < 0 or (node := progression.diagrams.nodes[diagram])[0] >= 0:
                return diagram
            if diagram not in done:
                # No variable is ever negated, as each polarity has its own.
                with_it = progression.both(values[node[0]], now(node[2]))
                done[diagram] = progression.either(now(node[1]), with_it)
            return done[diagram]

        entries = []
        for past, record in zip(self._pasts, records, strict=True):  # Inner operators come first.
            both, either = progression.operations(past.wanted)
            own = [(both(now(progression.step(d)), now(past.left)), bits) for d, bits in record]
            own.append((now(past.right), past.window))
            due = (diagram for diagram, bits in own if bits & 1)
            values[past.level] = reduce(either, due, FALSE if past.wanted else TRUE)
            entries.append([(diagram, bits >> 1) for diagram, bits in own if bits >> 1])
        return self._joined(now(progression.step(demand)), entries)

    def _joined(self, demand: int, entries: list[list[tuple[int, int]]]) -> int:
        """Follow the diagrams of the demand and of every entry at once."""
        nodes, done = self._progression.diagrams.nodes, dict[tuple[int, ...], int]()

        def descend(tops: tuple[int, ...]) -> int:
            if tops[0] in (FALSE, TRUE):
                return tops[0]
            if tops not in done:
                self.diagrams.work.spend(2 + len(tops))
                level = min((nodes[top][0] for top in tops if top >= 0), default=None)
                if level is None:
                    done[tops] = self._leaf((tops[0], self._records(tops[1:], entries)))
                else:
                    sides = (
                        nodes[top][1:] if top >= 0 and nodes[top][0] == level else (top, top)
                        for top in tops
                    )
                    absent, present = zip(*sides, strict=True)
                    done[tops] = self.diagrams.node(level, descend(absent), descend(present))
            return done[tops]

        return descend((demand, *(diagram for own in entries for diagram, _ in own)))

    def _records(
        self, demands: Sequence[int], entries: list[list[tuple[int, int]]]
    ) -> tuple[Record, ...]:
        records, remaining = [], iter(demands)
        for past, own in zip(self._pasts, entries, strict=True):
            windows: dict[int, int] = {}
            for (_, bits), demand in zip(own, remaining, strict=False):
                windows[demand] = windows.get(demand, 0) | bits
                self.diagrams.work.spend(bits.bit_length() // 1024)
            windows.pop(FALSE if past.wanted else TRUE, None)
            records.append(tuple(sorted(windows.items())))
        return tuple(records)

    def _leaf(self, state: State) -> int:
        leaf = self._leaves.setdefault(state, ~len(self._states))
        if ~leaf == len(self._states):
            self._states.append(state)
        return leaf
