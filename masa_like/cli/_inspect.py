"""The commands that show what is registered, check an environment, and explain a formula."""

from collections.abc import Callable, Mapping
from typing import Annotated

import typer
from typer import Argument, Option

from masa_like._checks import one_of
from masa_like.cli._config import ConfigFile
from masa_like.cli._flags import CostFnName, EnvKwargs, EnvName, LabelFnName, StepTime, TaskFlags
from masa_like.cli._output import AsJson, Exit, print_json, print_table, show
from masa_like.constraints import Constraint
from masa_like.plugins import load_plugins
from masa_like.plugins.entries import ConstraintChoice, Entry
from masa_like.plugins.registry import CONSTRAINTS, ENVIRONMENTS


def list_registered(as_json: AsJson = False) -> None:
    """Show the registered environments and constraints, and who provides them."""
    load_plugins()
    environments = [
        _listed(
            entry,
            horizon=entry.horizon,
            constraint=_usual(entry.constraint),
            approximate=entry.approximate,
        )
        for entry in ENVIRONMENTS
    ]
    constraints = [_listed(entry) for entry in CONSTRAINTS]
    if as_json:
        print_json({"environments": environments, "constraints": constraints})
        return
    for kind, rows in (("environment", environments), ("constraint", constraints)):
        print_table(
            [kind, "provider", "summary"],
            ([row["name"], row["provider"], _summary(row)] for row in rows),
        )
        show()


def _listed(entry: Entry, **more: object) -> dict[str, object]:
    return {"name": entry.name, "provider": entry.provider, "summary": entry.summary, **more}


def _summary(row: Mapping[str, object]) -> str:
    how = row.get("approximate")
    return f"{row['summary']}" + (f" (Approximate: {how})" if how else "")


def _usual(choice: ConstraintChoice | None) -> object:
    if isinstance(choice, Constraint):
        return f"{choice.type}: {choice.bound}"
    if not isinstance(choice, Mapping):
        return choice
    return {name: _usual(part) for name, part in choice.items()}


def check(
    name: EnvName = None,
    config: ConfigFile = None,
    label_fn: LabelFnName = None,
    cost_fn: CostFnName = None,
    env_kwarg: EnvKwargs = None,
    as_json: AsJson = False,
) -> None:
    """Run the conformance check on an environment. Exits with 1 if it fails."""
    from masa_like.testing import ConformanceError, check_environment

    flags = TaskFlags(name, config, label_fn=label_fn, cost_fn=cost_fn, env_kwarg=env_kwarg)
    try:
        result = check_environment(**flags.environment())
    except ConformanceError as error:
        result = error.result
    if as_json:
        print_json(result.to_dict())
    else:
        show(result)
    raise typer.Exit(Exit.HOLDS if result.passed else Exit.VIOLATED)


def ltl(
    formula: Annotated[str, Argument(help="A safety formula, such as 'G(bomb -> X medic)'.")],
    form: Annotated[str, Option("--format", help="text, dot or hoa.")] = "text",
    dt: StepTime = None,
    as_json: AsJson = False,
) -> None:
    """Show the minimal automaton of a formula."""
    from masa_like.logic import DFA, compile_ltl

    writers: dict[str, Callable[[DFA], str]] = {"text": str, "dot": DFA.to_dot, "hoa": DFA.to_hoa}
    write, dfa = writers[one_of("format", form, writers)], compile_ltl(formula, dt=dt)
    if not as_json:
        show(write(dfa))
        return
    print_json(
        {
            "formula": formula,
            "labels": sorted(dfa.labels),
            "states": dfa.states,
            "initial": dfa.initial,
            "accepting": dfa.accepting,
            "edges": [{"source": s, "target": t, "guard": guard} for s, t, guard in dfa.edges()],
        }
    )
