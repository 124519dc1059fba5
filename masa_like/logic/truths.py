"""Whether a trace meets a formula, with no automaton. A column is an int, with a bit a step."""

from collections.abc import Container

from masa_like.logic.program import Ending, Evaluator, Op, Tail

Bits = Tail[int, int]
# A fold takes several steps' time, so this many steps share one.
_STEPS_A_FOLD = 64


class Truths(Evaluator[int, int]):
    """Follows one formula. The time of a step grows with its windows only as that of `&` does."""

    true, false = 1, 0

    def empty(self) -> Bits:
        return Tail(0, (0,) * len(self.program.labels))

    def extended(self, tail: Bits, labels: Container[str], steps: int = 1) -> Bits:
        """Return the tail after some more steps that all have these labels."""
        if tail.length >= self.program.span + _STEPS_A_FOLD:
            tail = self.folded(tail)
        added = (1 << steps) - 1 << tail.length
        pairs = zip(self.program.labels, tail.columns, strict=True)
        columns = [column | added if label in labels else column for label, column in pairs]
        return Tail(tail.length + steps, tuple(columns), tail.pasts, tail.table)

    def value(self, tail: Bits, ending: Ending) -> int:
        if not tail.length:  # No goal is reached, and no ban is broken.
            values: list[bool] = []
            for op in self.program.ops:
                join = all if op.wanted else any
                values.append(
                    join(values[x] for x in op.args) if op.kind == "and" else not op.wanted
                )
            return int(values[-1])
        return super().value(tail, ending)

    def features(self, tail: Bits) -> list[float]:
        """Return all that is remembered, as a fixed count of numbers from 0 to 1.

        They are each label's truths, the newest first, then what is folded, and how full it is.
        """
        program, (length, columns, pasts, table) = self.program, self.folded(tail)
        shown = "".join(f"{column << program.span - length:0{program.span}b}" for column in columns)
        folded = (*pasts, *table) or (0,) * (len(program.pasts) + (1 << len(program.goals)))
        return [*map(float, shown), *folded, (length + bool(table)) / (program.span + 1)]

    def _atom(self, op: Op, column: int, length: int) -> int:
        return column if op.wanted else column ^ (1 << length) - 1

    def _constant(self, truth: bool, tail: Bits) -> int:
        return (1 << tail.length) - 1 if truth else 0

    def _both(self, one: int, other: int) -> int:
        return one & other

    def _either(self, one: int, other: int) -> int:
        return one | other

    def _window(self, op: Op, goal: int, guard: int | None, length: int, is_open: bool) -> int:
        every = (1 << length) - 1
        flip = 0 if op.wanted else every
        # A negative int has all its higher bits set: the steps past the end.
        goal, guard = goal ^ flip, -1 if guard is None else guard ^ flip | ~every
        if is_open:
            goal |= ~every
        ahead, first = op.kind == "until", op.first
        if op.last is None and guard == -1 and ahead:  # G or F: up to the last step with the goal.
            return ((1 << goal.bit_length()) - 1 if goal >= 0 else every) ^ flip
        width = length + 1 if op.last is None else min(op.last - first, length) + 1
        best = _over(width, goal, guard, ahead)[0]
        if first := min(first, length):
            best = (best >> first if ahead else best << first) & _over(first, 0, guard, ahead)[1]
        return best & every ^ flip

    def _at(self, column: int, step: int) -> int:
        return column >> step & 1

    def _changed(self, column: int, step: int, value: int) -> int:
        return column & ~(1 << step) | value << step

    def _without_first(self, column: int, steps: int) -> int:
        return column >> steps


def _over(width: int, goal: int, guard: int, ahead: bool) -> tuple[int, int]:
    """Return where the goal is reached, and where the guard holds, over this many steps."""
    done = 1
    while done < width:
        more = done if 2 * done <= width else width - done
        if guard == -1:
            goal |= goal >> more if ahead else goal << more
        elif ahead:
            goal, guard = goal | guard & goal >> more, guard & guard >> more
        else:
            goal, guard = goal | guard & goal << more, guard & guard << more
        done += more
    return goal, guard
