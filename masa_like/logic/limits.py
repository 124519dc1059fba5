"""The size limits of formulas and automata."""

from masa_like._checks import real_number
from masa_like.errors import InvalidValueError, LimitError

MOST_CHARACTERS = 10_000
MOST_NESTING = 64
MOST_LABELS = 64
MOST_STATES = 20_000
MOST_STEPS = 1_000_000
# Counted in operations and not in seconds, so a formula is accepted on every machine or on none.
MOST_WORK = 1_200_000

SMALLER = (
    "Shorten its step bounds, or split it into several named constraints. A deadline such as "
    "F[1:n] needs about n states, but an exact delay such as X[n] under G needs 2^n."
)
ENDLESS = (
    "ltl_safety cannot monitor an F, U or M without an end (or a negated G, W or R): the end of an "
    "episode would always forgive it. To demand that it is met before the episode ends, use the "
    "ltlf constraint, which takes any formula. For a deadline, give a bound, as in F[0:100] goal. "
    "Write W for an until that may wait for ever. A G to the left of -> is negated: write "
    "G(a -> b), not G a -> b."
)


def step_time(dt: object) -> float | None:
    """Check the seconds that a step takes."""
    if dt is not None and not real_number("dt", dt):
        raise InvalidValueError("dt is the seconds that a step takes, so it must be above 0.")
    return None if dt is None else real_number("dt", dt)


def check_nesting(depth: int) -> None:
    if depth > MOST_NESTING:
        raise LimitError(
            f"The formula nests brackets or operators deeper than the limit of {MOST_NESTING}. "
            "Flatten it. For a run of X, write X[n]."
        )


def check_labels(count: int) -> None:
    if count > MOST_LABELS:
        raise LimitError(
            f"The automaton would read {count} labels, past the limit of {MOST_LABELS}. Let "
            "label_fn give one label to states that the rule treats alike, or split the rule "
            "into several named constraints."
        )


def check_states(count: int) -> None:
    if count > MOST_STATES:
        raise LimitError(
            f"Building the automaton takes more than the limit of {MOST_STATES:,} states. {SMALLER}"
        )


class Work:
    """Counts the operations of one job, and so bounds its time and memory."""

    def __init__(self, most: int = MOST_WORK) -> None:
        self._left = most

    def spend(self, operations: int = 1) -> None:
        self._left -= operations
        if self._left < 0:
            raise LimitError(
                f"The automaton takes more than the limit of {MOST_WORK:,} operations. {SMALLER}"
            )
