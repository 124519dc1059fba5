"""`verify`: the exact figures of a policy."""

from collections.abc import Iterable

from masa_like._arrays import Floats, Indices
from masa_like._gym import Env
from masa_like.constraints import Constraint, CostBound
from masa_like.core.doubts import Scrutiny
from masa_like.errors import LimitError
from masa_like.evaluation._provenance import provenance, stack_doubts, stack_of
from masa_like.evaluation._rehearsal import confirm
from masa_like.factory import Task
from masa_like.policies.forms import PolicyLike, read_policy
from masa_like.policies.view import Choices
from masa_like.reports.cautions import exact_notes, model_doubts
from masa_like.reports.report import Report
from masa_like.reports.results import (
    ConstraintReport,
    Estimate,
    joint_report,
    judged,
    never_holding,
)
from masa_like.solvers.product import Product, Totals


def verify(
    env: Env | Task,
    policy: PolicyLike = "uniform",
    *,
    deterministic: bool | None = None,
    strict: bool = True,
    accept: Iterable[str] = (),
) -> Report:
    """Compute a policy's return, cost and risk exactly, and judge it by the constraint's bound.

    Args:
        env: A `Task`, or a result of `make_env`, whose environment has a finite model.
        policy: "uniform", a function of the observation, an object with `predict`, an array, or
            the policy of a `solve`. A function is refused if it draws random numbers, or acts
            otherwise in real episodes than when it is asked.
        deterministic: As for `evaluate`.
        strict: Whether a doubt turns "holds" into "inconclusive".
        accept: The names of doubts on which your word is taken.

    Raises:
        NoModelError: If no finite model describes `env`.
        LimitError: If the product of model, constraint and horizon is too large.

    Examples:
        >>> from masa_like import make_env
        >>> report = verify(make_env("media_streaming", "cmdp", budget=1), "uniform")
        >>> report.verdict, round(report.expected_cost.value, 2)
        ('violated', 3.16)
    """
    stack = stack_of(env)
    view, task = stack.view, stack.finite
    stack.require_unshielded()
    actor = read_policy(policy, stack, task.horizon, deterministic)
    parts, scrutiny = task.constraints.parts, Scrutiny.of(strict, accept)
    warnings = []

    def totals_on(product: Product) -> Totals:
        def choose(step: int, states: Indices, at: Indices) -> Floats:
            return actor.probabilities(
                Choices(view, step, states, product.layers[step].memories, at)
            )

        return product.totals(choose)

    # A bound on the expected cost can be judged without its monitor's memory.
    needed = {at for at, part in enumerate(parts) if not isinstance(part.bound, CostBound)}
    try:
        product = Product(task)
        totals = totals_on(product)
        risks: list[float | None] = list(totals.failures)
        any_risk: float | None = totals.any_failure
    except LimitError as limit:
        product = Product(task, needed)
        totals, any_risk = totals_on(product), None
        risks = [totals.failures[at] if at in needed else None for at in range(len(parts))]
        warnings.append(f"The chance of exceeding the budget has no exact figure here. {limit}")
        for at in set(range(len(parts))) - needed if len(parts) > 1 else ():
            try:
                risks[at] = totals_on(Product(task, needed | {at})).failures[at]
            except LimitError:
                continue  # Its figure stays None, and the warning says why.
    confirm(actor, stack, task.horizon)

    reports = [_exactly(*each) for each in zip(parts, totals.costs, risks, strict=True)]
    doubts = [*stack_doubts(stack, actor), *model_doubts(task)]
    warnings += exact_notes(task, totals)
    if scrutiny.rules_out(doubts):
        reports = list(map(never_holding, reports))
    overall, named = task.constraints.whole_and_parts(
        reports, lambda: joint_report(reports, _exact(totals.costs.sum()), _exact_chance(any_risk))
    )
    return Report(
        **vars(overall),
        **provenance(stack, policy, actor),
        horizon=task.horizon,
        method="exact",
        expected_return=_exact(totals.reward),
        constraints=named,
        warnings=(*warnings, *map(str, doubts)),
        **scrutiny.fields(doubts),
    )


def _exactly(part: Constraint, cost: float, risk: float | None) -> ConstraintReport:
    return judged(part, _exact(cost), _exact_chance(risk))


def _exact(value: float) -> Estimate:
    return Estimate(float(value), float(value), float(value))


def _exact_chance(value: float | None) -> Estimate | None:
    return None if value is None else _exact(min(value, 1.0))
