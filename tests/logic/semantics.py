"""Random LTL formulas, and their meaning on repeating and finite traces, by the definitions."""

from functools import cache

from hypothesis import strategies as st

LETTERS = [frozenset(letter) for letter in ("", "a", "b", "ab")]

_windows = st.tuples(st.integers(0, 2), st.integers(0, 2)).map(lambda w: (w[0], w[0] + w[1]))
_leaves = st.sampled_from(["a", "b", "a", "b", "true", "false"])


def _bounded_step(inner):
    return st.one_of(
        st.tuples(st.sampled_from(["!", "X"]), inner),
        st.tuples(st.sampled_from(["&", "|", "->", "<->"]), inner, inner),
        st.tuples(st.sampled_from("FG"), inner, _windows),
    )


def _safety_step(inner):
    return st.one_of(
        st.tuples(st.sampled_from("GX"), inner),
        st.tuples(st.sampled_from("&|WR"), inner, inner),
        st.tuples(st.just("->"), bounded, inner),
        st.tuples(st.just("!"), st.tuples(st.just("U"), bounded, bounded)),
        st.tuples(st.just("!"), st.tuples(st.just("F"), bounded)),
    )


bounded = st.recursive(_leaves, _bounded_step, max_leaves=3)
safety = st.recursive(bounded, _safety_step, max_leaves=3)
traces = st.lists(st.sampled_from(LETTERS), max_size=6)


def text(formula):
    match formula:
        case str():
            return formula
        case (operator, operand):
            return f"{operator}({text(operand)})"
        case (operator, operand, (int(first), last)):
            return f"{operator}[{first}:{last}]({text(operand)})"
        case (operator, left, right, (first, last)):
            return f"({text(left)}) {operator}[{first}:{last}] ({text(right)})"
        case (operator, left, right):
            return f"({text(left)}) {operator} ({text(right)})"


def reach(formula):
    """Return how many steps ahead a bounded formula looks."""
    match formula:
        case str():
            return 0
        case (operator, operand):
            return (operator == "X") + reach(operand)
        case ("F" | "G", operand, (_, last)):
            return last + reach(operand)
        case (_, left, right):
            return max(reach(left), reach(right))


def holds(formula, stem, loop):
    """Return whether the formula holds on `stem`, followed by `loop` for ever."""
    word = [*stem, *loop]

    def until(left, right, now):
        # After this many steps, every position that will ever come has come.
        for step in range(now, now + len(word) + 1):
            if at(right, step):
                return True
            if not at(left, step):
                return False
        return False

    def at(formula, step):
        return value(formula, min(step, len(stem) + (step - len(stem)) % len(loop)))

    @cache
    def value(formula, now):
        match formula:
            case "true" | "false":
                return formula == "true"
            case str():
                return formula in word[now]
            case ("!", operand):
                return not at(operand, now)
            case ("X", operand):
                return at(operand, now + 1)
            case ("F", operand):
                return until("true", operand, now)
            case ("G", operand):
                return not until("true", ("!", operand), now)
            case ("F" | "G" as operator, operand, (first, last)):
                each = [at(operand, now + ahead) for ahead in range(first, last + 1)]
                return any(each) if operator == "F" else all(each)
            case ("U", left, right):
                return until(left, right, now)
            case ("W", left, right):
                return until(left, right, now) or at(("G", left), now)
            case ("R", left, right):
                return not until(("!", left), ("!", right), now)
            case (operator, left, right):
                x, y = at(left, now), at(right, now)
                return {"&": x and y, "|": x or y, "->": y or not x, "<->": x == y}[operator]

    return at(formula, 0)


def formulas(leaves, unary, binary, windowed_unary=(), windowed_binary=(), max_leaves=4):
    """Return random formulas over these operators, with a window last where they have one."""

    def step(inner):
        shapes = [
            (unary, inner),
            (binary, inner, inner),
            (windowed_unary, inner, _windows),
            (windowed_binary, inner, inner, _windows),
        ]
        return st.one_of(st.tuples(st.sampled_from(ops), *rest) for ops, *rest in shapes if ops)

    return st.recursive(leaves, step, max_leaves=max_leaves)


def holds_finitely(formula, trace, now=0):
    """Return whether the formula holds at a step of a finite trace of sets of atoms."""

    def at(formula, step):
        return holds_finitely(formula, trace, step)

    if isinstance(formula, str):
        return formula == "true" or formula in trace[now]
    operator, *operands = formula
    first, last = operands.pop() if _is_window(operands[-1]) else (0, len(trace))
    ahead = range(now + first, min(now + last + 1, len(trace)))
    behind = range(max(now - last, 0), now - first + 1)
    x, y = operands[0], operands[-1]
    meanings = {
        "!": lambda: not at(x, now),
        "&": lambda: at(x, now) and at(y, now),
        "|": lambda: at(x, now) or at(y, now),
        "->": lambda: at(y, now) or not at(x, now),
        "<->": lambda: at(x, now) == at(y, now),
        "xor": lambda: at(x, now) != at(y, now),
        "X": lambda: now + 1 < len(trace) and at(x, now + 1),
        "WX": lambda: now + 1 == len(trace) or at(x, now + 1),
        "F": lambda: any(at(x, i) for i in ahead),
        "G": lambda: all(at(x, i) for i in ahead),
        "U": lambda: any(at(y, i) and all(at(x, j) for j in range(now, i)) for i in ahead),
        "W": lambda: at(("U", x, y), now) or at(("G", x), now),
        "R": lambda: all(at(y, i) or any(at(x, j) for j in range(now, i)) for i in ahead),
        "M": lambda: at(("R", x, y), now) and at(("F", x), now),
        "previous": lambda: now > 0 and at(x, now - 1),
        "once": lambda: any(at(x, i) for i in behind),
        "historically": lambda: all(at(x, i) for i in behind),
        "since": lambda: any(
            at(y, i) and all(at(x, j) for j in range(i + 1, now + 1)) for i in behind
        ),
    }
    return meanings[operator]()


def _is_window(part):
    return isinstance(part[0], int)


def any_formula(leaves):
    return formulas(
        leaves,
        ["!", "X", "WX", "F", "G", "previous", "once", "historically"],
        ["&", "|", "->", "<->", "xor", "U", "W", "R", "M", "since"],
        ["F", "G", "once", "historically"],
        ["U", "R", "since"],
    )
