"""An automaton as a table, as HTML, and in the DOT and HOA formats."""

from collections.abc import Hashable, Iterator
from html import escape
from itertools import islice

from masa_like.logic._guards import guard_text, label_text, quoted
from masa_like.logic.machine import Machine

States = tuple[Hashable, ...]
_MOST_SHOWN = 100
_MORE = f"Only the first {_MOST_SHOWN} edges are shown. edges(), to_dot() and to_hoa() give all."
_HEADINGS = ("from", "to", "when")


def edges(machine: Machine) -> Iterator[tuple[int, int, str]]:
    name = [label_text(label) for label in machine.labels].__getitem__
    for source, root in enumerate(machine.roots):
        for target in machine.targets(source):
            yield source, target, guard_text(machine.nodes, root, target, name)


def title(machine: Machine, states: States, formula: str | None) -> str:
    of = "" if formula is None else f" of {formula}"
    bad = ", ".join(repr(states[at]) for at in sorted(machine.violations)) or "none"
    count = f"{len(states):,} state{'s' * (len(states) > 1)}"
    return f"DFA{of}: {count}, initial {states[machine.initial]!r}, violation {bad}"


def table(machine: Machine, states: States, formula: str | None) -> str:
    rows, cut = _first_rows(machine, states)
    rows.insert(0, _HEADINGS)
    first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
    lines = [f"  {source:{first}}  {target:{second}}  {guard}" for source, target, guard in rows]
    return "\n".join([title(machine, states, formula), *lines, *[_MORE] * cut])


def html(machine: Machine, states: States, formula: str | None) -> str:
    def row(tag: str, cells: tuple[str, ...]) -> str:
        shown = (f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in cells)
        return f"<tr>{''.join(shown)}</tr>"

    rows, cut = _first_rows(machine, states)
    body = "".join(row("td", cells) for cells in rows)
    return (
        f"<p><code>{escape(title(machine, states, formula))}</code></p>"
        f"<table><thead>{row('th', _HEADINGS)}</thead><tbody>{body}</tbody></table>"
        + f"<p>{_MORE}</p>"
        * cut
    )


def _first_rows(machine: Machine, states: States) -> tuple[list[tuple[str, str, str]], bool]:
    def shown(at: int) -> str:
        return f"{states[at]} (violation)" if at in machine.violations else str(states[at])

    first = islice(edges(machine), _MOST_SHOWN + 1)
    rows = [(shown(source), shown(target), guard) for source, target, guard in first]
    return rows[:_MOST_SHOWN], len(rows) > _MOST_SHOWN


def dot(machine: Machine, states: States) -> str:
    lines = ["rankdir=LR;", "start [shape=point];", f"start -> {machine.initial};"]
    for at, state in enumerate(states):
        look = "doublecircle, color=red" if at in machine.violations else "circle"
        lines.append(f"{at} [label={quoted(str(state))}, shape={look}];")
    for source, target, guard in edges(machine):
        lines.append(f"{source} -> {target} [label={quoted(guard)}];")
    return "digraph DFA {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def hoa(machine: Machine, states: States, formula: str | None) -> str:
    lines = [
        "HOA: v1",
        f"name: {quoted('violations' if formula is None else f'!({formula})')}",
        f"States: {len(states)}",
        f"Start: {machine.initial}",
        " ".join([f"AP: {len(machine.labels)}", *map(quoted, machine.labels)]),
        "acc-name: Buchi",
        "Acceptance: 1 Inf(0)",
        "properties: trans-labels explicit-labels state-acc deterministic complete",
        "--BODY--",
    ]
    for at, root in enumerate(machine.roots):
        heading = f"State: {at} {quoted(str(states[at]))}"
        if at in machine.violations:
            # One visit is a violation, but Büchi acceptance asks for visits without end.
            lines += [f"{heading} {{0}}", f"[t] {at}"]
            continue
        lines.append(heading)
        for target in machine.targets(at):
            lines.append(f"[{guard_text(machine.nodes, root, target, str, 't')}] {target}")
    return "\n".join([*lines, "--END--", ""])
