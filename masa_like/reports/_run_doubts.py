"""Doubts about what the rules got to see of some episodes."""

from collections.abc import Iterator

from masa_like.constraints import CostBound
from masa_like.core.doubts import Doubt
from masa_like.core.spec import SafetySpec
from masa_like.reports.cautions import label_doubts
from masa_like.reports.sample import Sample, suffixes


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
