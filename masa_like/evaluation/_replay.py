"""`replay`: one episode of a report, run again."""

import math
from dataclasses import replace
from typing import Any

from masa_like._checks import scalar, whole_number
from masa_like._files import StrPath
from masa_like._gym import Env, is_multiagent
from masa_like.core.randomness import SEEDS
from masa_like.core.records import Step
from masa_like.errors import InvalidTypeError, InvalidValueError, LimitError, NoModelError
from masa_like.evaluation._runner import Chunk, Place, Replayed, Runner, Video
from masa_like.evaluation.sampled import runner_for
from masa_like.factory.task import made
from masa_like.policies.forms import PolicyLike
from masa_like.reports.identity import task_differences
from masa_like.reports.report import Report


def replay(
    env: Env, policy: PolicyLike, report: Report, episode: int, video_folder: StrPath | None = None
) -> list[dict[str, Any]]:
    """Run an episode of a report again, and return its steps. The first is the reset.

    Each step has the `obs` that the policy then saw, the `action` that led there (None at the
    reset), and the `reward`, `labels` and `cost` that were judged. Under a shield it also has the
    action that was `executed`. `terminated` and `truncated` say how the episode ended, and `judged`
    lists the step's states as the rules saw them, which is what `evaluate_traces` reads.

    Args:
        env: The task or the environment that was evaluated, or one that was made the same way.
        policy: The policy that was evaluated.
        report: The result of `evaluate`, which may have been saved and loaded.
        episode: The episode's number, as `report.worst` gives it.
        video_folder: If given, the episode is also recorded there, as "episode-N.mp4".

    Raises:
        InvalidValueError: If the episode does not come out as the report has it.

    Examples:
        >>> from masa_like import evaluate, make_env
        >>> env = make_env("bridge_crossing")
        >>> report = evaluate(env, "uniform", episodes=200)
        >>> steps = replay(env, "uniform", report, report.worst(1)[0])
        >>> steps[-1]["labels"], steps[-1]["cost"]
        (frozenset({'lava'}), 1.0)
    """
    if not isinstance(report, Report):
        raise InvalidTypeError(
            f"report must be a result of evaluate or of Report.load, not {report!r}."
        )
    if not report.per_episode or report.seed is None or report.episodes is None:
        raise InvalidValueError(
            "This report has no episodes that can be run again. Those of evaluate() do, also "
            "after save and load."
        )
    episode = whole_number("episode", scalar(episode), least=0)
    if episode >= report.episodes:
        raise InvalidValueError(
            f"There is no episode {episode}: the report has episodes 0 to {report.episodes - 1}."
        )
    with made(env) as env:
        return _replayed(env, policy, report, episode, video_folder)


def _replayed(
    env: Env, policy: PolicyLike, report: Report, episode: int, video_folder: StrPath | None
) -> list[dict[str, object]]:
    seeds, deterministic = report.per_episode.get("seed"), report.deterministic is not False
    try:
        runner = runner_for(env, policy, deterministic, batched=seeds is None)
    except (NoModelError, LimitError) as error:
        raise InvalidValueError(
            "The report's episodes ran in the batched engine, and this environment and policy "
            f"cannot. Give those that were evaluated, and video_folder= for a video. {error}"
        ) from error
    if seeds is None:
        place = _place(runner, report, report.seed or 0, episode)
    else:
        place = Place(Chunk(report.seed or 0, 0, 1), 0, int(seeds[episode]))
    # Checked before it is recorded, so that no video shows another episode under this one's name.
    steps = _checked(runner.replay(place), runner, report, episode)
    if video_folder is not None:
        video = Video(video_folder, f"episode-{episode}")
        with runner.unrecorded():
            _checked(runner.replay(place, video), runner, report, episode)
    shown = ["obs", "action", "reward", "labels", "cost"]
    if is_multiagent(env):
        return [_as_dict(step, shown) for step in steps]
    shown += ["terminated", "truncated"]
    outer = [*shown, "executed"] if report.interventions is not None else shown
    inner = shown if seeds is None else [*shown, "info"]
    return [
        _as_dict(step, outer) | {"judged": [_as_dict(state, inner) for state in step.judged]}
        for step in runner.as_seen(steps)
    ]


def _as_dict(step: Step, keys: list[str]) -> dict[str, object]:
    return {key: getattr(step, key) for key in keys}


def _place(runner: Runner, report: Report, seed: int, episode: int) -> Place:
    asked = report.episodes_asked or len(report.per_episode["satisfied"])
    chunks = runner.chunks(seed, asked, may_stop=report.until is not None)
    while episode >= (chunk := next(chunks)).size:
        episode -= chunk.size
    return Place(chunk, episode)


def _checked(found: Replayed, runner: Runner, report: Report, episode: int) -> list[Step]:
    for name, column in report.per_episode.items():
        reported, value = column[episode].item(), found.row.get(name)
        if value is None or not math.isclose(value, reported, rel_tol=1e-6, abs_tol=1e-9):
            raise InvalidValueError(
                f"Episode {episode} does not replay: its {name} is {value}, but the report has "
                f"{reported}. {_likely_cause(runner, report)}"
            )
    return found.steps


def _likely_cause(runner: Runner, report: Report) -> str:
    # Only the earlier release drew seeds of more than 32 bits.
    if max(report.per_episode.get("seed", [0])) >= SEEDS:
        return (
            "An earlier release of masa_like saved this report, and one seed gives other stepped "
            "episodes than it did there, unless the policy draws nothing. Run evaluate() again, "
            "and replay from the new report."
        )
    about = runner.about()
    differences = task_differences(report, replace(report, **about, horizon=runner.spec.horizon))[0]
    if about["setup"].get("shield") != report.setup.get("shield"):
        differences.append("shield")
    if about["policy"] != report.policy:
        differences.append("policy")
    versions = about["versions"].items()
    differences += [
        f"version of {name}" for name, now in versions if report.versions.get(name, now) != now
    ]
    if differences:
        return f"These differ from the report's: {', '.join(differences)}."
    return (
        "The environment or the policy has changed, keeps a memory between episodes, or draws "
        "from a generator that the seed does not reach."
    )
