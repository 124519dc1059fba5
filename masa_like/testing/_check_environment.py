"""`check_environment`."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace

from masa_like._checks import merged, whole_number
from masa_like.core.array_env import ArrayEnv
from masa_like.errors import MasaLikeError, MissingExtraError
from masa_like.factory import Task
from masa_like.factory.base_env import EnvChoice, entry_for
from masa_like.labels import CostFn, LabelFn
from masa_like.plugins import load_plugins
from masa_like.reports.text import redacted_text
from masa_like.testing import _agreement, _games, _interface, _safety
from masa_like.testing._results import Check, Conformance, ConformanceError, Flaw, Skip
from masa_like.testing._subject import Subject

_CHECKS = (
    _interface.spaces,
    _interface.seeding,
    _interface.gymnasium,
    _safety.labels,
    _safety.costs,
    _safety.constraint,
    _interface.rendering,
    _safety.pickling,
    _agreement.model,
)
_GAME_CHECKS = tuple(
    _games.pettingzoo if check is _interface.gymnasium else check for check in _CHECKS[:-1]
)


def check_environment(
    name: EnvChoice | Task,
    *,
    env_kwargs: Mapping[str, object] | None = None,
    label_fn: LabelFn | None = None,
    cost_fn: CostFn | None = None,
    steps: int = 500,
    seed: int = 0,
) -> Conformance:
    """Check an environment's spaces, seeding, labels, costs, rendering, pickling and model.

    A PettingZoo environment gets PettingZoo's API test in place of Gymnasium's, and has no model.
    An `ArrayEnv` must also give each of many copies the step that it gives to that copy alone.

    Args:
        name: A `Task`, a registry name, a Gymnasium id, an environment, or a function that makes
            one.
        env_kwargs: Keywords for the environment. By default, its factory's `example_kwargs`
            attribute, if it has one.
        label_fn: In place of the registered one.
        cost_fn: In place of the registered one.
        steps: The random steps of each check. The model's check takes 20 times as many.
        seed: The seed of those steps.

    Returns:
        The outcome of each check, none of which failed.

    Raises:
        ConformanceError: If any check fails. Its `result` has the outcome of each.

    Examples:
        >>> result = check_environment("media_streaming")
        >>> [check.name for check in result.checks if check.status != "passed"]
        []
    """
    load_plugins()
    if isinstance(name, Task):
        label_fn, env_kwargs = label_fn or name.label_fn, env_kwargs or name.env_kwargs
    entry = replace(name.entry, signals=name.signals) if isinstance(name, Task) else entry_for(name)
    entry = replace(entry, label_fn=label_fn or entry.label_fn, cost_fn=cost_fn or entry.cost_fn)
    env_kwargs = merged({}, "env_kwargs", env_kwargs)
    steps, seed = whole_number("steps", steps), whole_number("seed", seed, 0)
    with ExitStack() as cleanup:
        arguments = entry, env_kwargs, steps, seed, cleanup
        subject = (_games.GameSubject if entry.multiagent else Subject)(*arguments)
        checks = [_outcome(creation, subject)]
        # Only making it shows that an environment which is not marked so has several agents.
        if checks[0].status == "failed" and _outcome(_games.has_agents, subject).status == "passed":
            subject = _games.GameSubject(*arguments)
            checks = [_outcome(creation, subject)]
        if checks[0].status == "passed":
            chosen = _GAME_CHECKS if isinstance(subject, _games.GameSubject) else _CHECKS
            if isinstance(getattr(subject.make(), "unwrapped", None), ArrayEnv):
                chosen += (_agreement.arrays,)
            checks += [_outcome(check, subject) for check in chosen]
    result = Conformance(entry.name, tuple(checks))
    if not result.passed:
        raise ConformanceError(result)
    return result


def creation(subject: Subject) -> str:
    return f"an instance of {type(subject.make().unwrapped).__name__}"


def _outcome(check: Callable[[Subject], str], subject: Subject) -> Check:
    try:
        return Check(check.__name__, "passed", check(subject))
    except Skip as reason:
        return Check(check.__name__, "skipped", str(reason))
    except MissingExtraError:  # This machine's fault, not the environment's.
        raise
    except (Flaw, MasaLikeError) as flaw:
        return Check(check.__name__, "failed", redacted_text(str(flaw)))
    # The code under test may raise anything. That fails this check, and so the whole.
    except Exception as error:  # noqa: BLE001
        return Check(check.__name__, "failed", redacted_text(f"{type(error).__name__}: {error}"))
