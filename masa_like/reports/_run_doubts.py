"""Doubts about what the rules got to see of some episodes, and what an interval assumes."""

from collections.abc import Iterator

from masa_like.constraints import Constraint, CostBound
from masa_like.constraints.monitor import reads_any_label
from masa_like.core.doubts import Doubt
from masa_like.core.spec import SafetySpec
from masa_like.reports.cautions import called, dearer_labels, label_doubts
from masa_like.reports.sample import Sample, suffixes
from masa_like.reports.statistician import Statistician


def run_doubts(sample: Sample, spec: SafetySpec, has_model: bool) -> Iterator[Doubt]:
    """Yield them. With a model, the labels are checked against that instead."""
    constraints = spec.constraints
    # NaN can hide nothing in an episode that has failed anyway, unless it hides more cost.
    has_budget = any(isinstance(part.bound, CostBound) for part in constraints.parts)
    satisfied = [sample.table[f"satisfied{suffix}"] == 1.0 for suffix in suffixes(constraints)]
    if (count := int(sample.nan.sum())) and (has_budget or (sample.nan & satisfied).any()):
        first = sample.table.get("episode", range(len(sample)))[int(sample.nan.argmax())]
        yield (
            Doubt(
                "nan",
                f"An observation held NaN in {count:,} of {len(sample):,} episodes, first in "
                f"episode {first}. No threshold on NaN gives a label, so they may hide a cost.",
                "Find what diverges.",
            )
        )
    if len(lengths := sample.table["ep_length"][sample.cut_short]):
        shortest, longest = lengths.min(), lengths.max()
        span = f"{shortest:,}" if shortest == longest else f"{shortest:,} to {longest:,}"
        yield (
            Doubt(
                "cut_short",
                f"The environment truncated {len(lengths):,} of {len(sample):,} episodes itself, "
                f"at step {span}, before the horizon of {spec.horizon:,}. The verdict covers only "
                "those steps.",
                "If it has a time limit of its own, raise that limit or lower the horizon.",
            )
        )
    yield from _hidden(sample)
    if not has_model:
        yield from label_doubts(spec, sample.labels, sample.failed(constraints))


def _hidden(sample: Sample) -> Iterator[Doubt]:
    hidden, size = sample.hidden, f"of {len(sample):,} episodes"
    bare = "Give make_env the bare environment, and the wrapper as one of its wrappers."
    if hidden["steps"] or hidden["resets"]:
        message = (
            f"A wrapper under the labels hid {hidden['steps']:,} steps and {hidden['resets']:,} "
            "resets of the environment, as a frame skip or a respawn does. No rule saw them."
        )
        yield Doubt("under_labels", message, bare)
    if hidden["states"]:
        message = (
            f"A wrapper under the labels changes values that the rules read: {hidden['states']:,} "
            "states would have other labels without it."
        )
        yield Doubt("under_labels", message, bare)
    if hidden["diverged"]:
        message = (
            f"MuJoCo found its simulation unstable in {hidden['diverged']:,} {size}, and put it "
            "back to the start. The rules then saw a robot at rest."
        )
        yield Doubt("diverged", message, "Shorten its time step, or weaken the forces.")


def sample_doubts(sample: Sample, statistician: Statistician) -> Iterator[Doubt]:
    """Yield the warnings that put a verdict of "holds" in doubt."""
    constraints = statistician.spec.constraints
    yield from run_doubts(sample, statistician.spec, statistician.has_model)
    for at, (name, part) in enumerate(constraints.items()):
        is_guess = statistician.guesses_range(sample, at) and part.monitor.max_step_cost is None
        if is_guess and statistician.verdict(sample, at) != "violated":
            yield from _unbounded(name, part, sample, statistician, at)
        # Else a crash before a window has filled would be a way to meet the rule.
        start = max(statistician.spec.starts_of(part).values(), default=0)
        short = sample.table["ep_length"] < start
        if count := sample.hidden["unjudged"]:  # Games are counted, as each agent has its length.
            satisfied = sample.table[f"satisfied{suffixes(constraints)[at]}"] == 1.0
            short = satisfied & (satisfied.cumsum() <= count)
        if short.any() and (
            short.all()
            or statistician.verdict(sample.failing(short), at) != statistician.verdict(sample, at)
        ):
            message = (
                f"{short.sum():,} of {len(short):,} episodes ended before a rule's prev, mean or "
                "sum had a value, and the verdict rests on them."
            )
            yield Doubt("unjudged", message, "Shorten that window.")


def _unbounded(
    name: str, part: Constraint, sample: Sample, statistician: Statistician, at: int
) -> Iterator[Doubt]:
    """Doubt a mean if there is a sign that a step can cost more than its interval allows for."""
    seen = float(sample.most_costly[at])
    if not reads_any_label(part.monitor) or part.cost_fn is None:
        # A cost that has only been 0 or 1 is taken for a flag.
        reason = "" if seen in (0.0, 1.0) else "its costs are numbers with no known limit"
    elif seen > statistician.charged(sample, at):
        reason = "its cost_fn charges more in a run than when it is tried"
    else:
        dearer = dearer_labels(part, sample.labels | statistician.spec.labeller.known)
        reason = f"its cost_fn charges more for the label {dearer[0]!r}" if dearer else ""
    if reason:
        yield Doubt(
            "cost_range",
            f"{called(name)} bounds a mean, whose interval assumes that no step costs more than "
            f"{statistician.step_cost(sample, at):.4g}, but {reason}. A rare, costly step could "
            "break the budget.",
            "Declare the greatest as max_step_cost=.",
        )
