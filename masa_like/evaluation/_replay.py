"""`replay`: one episode of a report, run again."""

from dataclasses import replace
from typing import Any

from masa_like._checks import scalar, whole_number
from masa_like._files import StrPath
from masa_like._gym import Env, is_multiagent
from masa_like.core.randomness import SEEDS
from masa_like.core.records import Step
from masa_like.errors import InvalidTypeError, InvalidValueError, LimitError, NoModelError
from masa_like.evaluation._explain import difference, explanations, place_of
from masa_like.evaluation._runner import Replayed, Runner, Video
from masa_like.evaluation.sampled import runner_for
from masa_like.factory.task import made
from masa_like.policies.forms import PolicyLike
from masa_like.reports.identity import task_differences
from masa_like.reports.report import Report
from masa_like.reports.results import Explanation


class Steps(list[dict[str, Any]]):
    """An episode's steps, with the `explanations` of the constraints that it breaks."""

    explanations: tuple[Explanation, ...] = ()


def replay(
    env: Env, policy: PolicyLike, report: Report, episode: int, video_folder: StrPath | None = None
) -> Steps:
    """Run an episode of a report again, and return its steps. The first is the reset.

    Each step has the `obs` that the policy then saw, the `action` that led there (None at the
    reset), and the `reward`, `labels` and `cost` that were judged. Under a shield it also has the
    action that was `executed`. `terminated` and `truncated` say how the episode ended, and `judged`
    lists the step's states as the rules saw them, which is what `evaluate_traces` reads.
    If the episode is unsatisfied, the list's `explanations` say why.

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
) -> Steps:
    seeds, deterministic = report.per_episode.get("seed"), report.deterministic is not False
    try:
        runner = runner_for(env, policy, deterministic, batched=seeds is None)
    except (NoModelError, LimitError) as error:
        raise InvalidValueError(
            "The report's episodes ran in the batched engine, and this environment and policy "
            f"cannot. Give those that were evaluated, and video_folder= for a video. {error}"
        ) from error
    place = place_of(report, runner, episode)
    # Checked before it is recorded, so that no video shows another episode under this one's name.
    steps = _checked(runner.replay(place), runner, report, episode)
    if video_folder is not None:
        video = Video(video_folder, f"episode-{episode}")
        with runner.unrecorded():
            _checked(runner.replay(place, video), runner, report, episode)
    shown = ["obs", "action", "reward", "labels", "cost"]
    if is_multiagent(env):
        found = Steps(_as_dict(step, shown) for step in steps)
    else:
        shown += ["terminated", "truncated"]
        outer = [*shown, "executed"] if report.interventions is not None else shown
        found = Steps(
            _as_dict(step, outer) | {"judged": [_as_dict(x, [*shown, "info"]) for x in step.judged]}
            for step in runner.as_seen(steps)
        )
    if not report.per_episode["satisfied"][episode]:
        found.explanations = tuple(explanations(report, runner, episode))
    return found


def _as_dict(step: Step, keys: list[str]) -> dict[str, object]:
    return {key: getattr(step, key) for key in keys}


def _checked(found: Replayed, runner: Runner, report: Report, episode: int) -> list[Step]:
    if (how := difference(found.row, report, episode)) is not None:
        raise InvalidValueError(
            f"Episode {episode} does not replay: {how}. {_likely_cause(runner, report)}"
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
