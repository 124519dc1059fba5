"""The size limits of formulas and automata."""

from masa_like.errors import LimitError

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

    def __init__(self) -> None:
        self._left = MOST_WORK

    def spend(self, operations: int = 1) -> None:
        self._left -= operations
        if self._left < 0:
            raise LimitError(
                f"The automaton takes more than the limit of {MOST_WORK:,} operations. {SMALLER}"
            )
