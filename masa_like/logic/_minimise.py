"""From the states that a construction reaches to the minimal automaton."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import filterfalse

from masa_like.logic._diagrams import FALSE, Diagrams, Node, leaves
from masa_like.logic.limits import Work, check_states
from masa_like.logic.machine import Machine


def minimal_machine(
    labels: tuple[str, ...],
    diagrams: Diagrams,
    initial: int,
    step: Callable[[int], int],
    can_end: Callable[[int], bool] | None = None,
) -> Machine:
    """Return the minimal automaton. Its initial state is 0, and its violation state the last.

    Args:
        labels: What the levels of the diagrams stand for.
        diagrams: The store in which `step` builds.
        initial: The leaf of the first state. The leaf `FALSE` is the violation.
        step: From a state's leaf to the diagram of its successors.
        can_end: For finite traces, whether one may end in a state. None for endless traces.
    """
    graph = _Graph(diagrams.nodes, initial, step)
    failing = graph.doomed() if can_end is None else set(filterfalse(can_end, graph.roots))
    block_of = _coarsest_blocks(graph, failing, diagrams.work)
    violation = block_of[FALSE]
    member = {block: state for state, block in block_of.items()}
    # Numbered breadth first, so that equivalent formulas give the same numbers.
    blocks = dict.fromkeys([block_of[initial]])
    queue, seen = list(blocks), set[int]()
    for block in queue:
        for leaf in leaves(diagrams.nodes, graph.roots[member[block]], seen):
            if block_of[leaf] not in blocks:
                blocks[block_of[leaf]] = None
                queue.append(block_of[leaf])
    queue.sort(key=violation.__eq__)
    number = {block: at for at, block in enumerate(queue)}
    compact = Diagrams(diagrams.work)
    copy = compact.copier(diagrams.nodes, lambda leaf: ~number[block_of[leaf]])
    roots = tuple(copy(graph.roots[member[block]]) for block in queue)
    violations = frozenset([number[violation]] if violation in number else [])
    unmet = frozenset(number[block] for block in queue if member[block] in failing) - violations
    return Machine(labels, tuple(compact.nodes), roots, 0, violations, unmet)


class _Graph:
    """The reachable states and nodes, with links from each to those that lead to it."""

    def __init__(self, nodes: Sequence[Node], initial: int, step: Callable[[int], int]) -> None:
        self.nodes = nodes
        self.roots: dict[int, int] = {}
        self.owners: dict[int, list[int]] = defaultdict(list)
        self.parents: dict[int, list[int]] = defaultdict(list)
        seen = {FALSE, initial}
        queue = list(seen)
        for state in queue:
            self.roots[state] = root = step(state)
            self.owners[root].append(state)
            queue += leaves(nodes, root, seen)
            check_states(len(queue))
        for diagram in seen:
            if diagram >= 0:
                for child in nodes[diagram][1:]:
                    self.parents[child].append(diagram)

    def doomed(self) -> set[int]:
        """Return the states from which every trace comes to the violation."""
        found, queue = {FALSE}, [FALSE]
        for diagram in queue:
            closed = (p for p in self.parents[diagram] if found.issuperset(self.nodes[p][1:]))
            fresh = {*closed, *self.owners[diagram]} - found
            found |= fresh
            queue += fresh
        return {diagram for diagram in found if diagram < 0}

    def above(self, states: Iterable[int]) -> list[int]:
        """Return these leaves and every node that leads to one, children before parents."""
        queue = list(states)
        found = set(queue)
        for diagram in queue:
            for parent in self.parents[diagram]:
                if parent not in found:
                    found.add(parent)
                    queue.append(parent)
        return sorted(queue)


def _coarsest_blocks(graph: _Graph, failing: set[int], work: Work) -> dict[int, int]:
    """Map each state to its class of equivalent states.

    A state's signature is its diagram with blocks for leaves. As in Hopcroft (1971), the largest
    part of a split keeps its block, and only what leads to the other parts is looked at again.
    """
    blocks = [set(failing), graph.roots.keys() - failing]
    block_of = {state: int(state not in failing) for state in graph.roots}
    signatures = Diagrams(work)
    signature: dict[int, int] = {}
    moved = list(graph.roots)
    while moved:
        changed: dict[int, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
        stale = graph.above(moved)
        work.spend(len(stale) // 2)
        for diagram in stale:
            if diagram < 0:
                new = ~block_of[diagram]
            else:
                level, absent, present = graph.nodes[diagram]
                new = signatures.node(level, signature[absent], signature[present])
            signature[diagram] = new
            for state in graph.owners.get(diagram, ()):
                changed[block_of[state]][new].add(state)
        moved = []
        for block, by_signature in changed.items():
            parts = [blocks[block], *by_signature.values()]
            parts[0].difference_update(*parts[1:])
            parts.sort(key=len)
            blocks[block] = parts.pop()
            for part in filter(None, parts):
                block_of.update(dict.fromkeys(part, len(blocks)))
                blocks.append(part)
                moved += part
    return block_of
