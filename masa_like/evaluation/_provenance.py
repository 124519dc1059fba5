"""What a report says of how it was made, so that it can be repeated."""

import platform
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from hashlib import sha256
from itertools import takewhile
from typing import Any

import gymnasium as gym
import numpy as np

from masa_like._checks import keywords
from masa_like._gym import Env
from masa_like.core.doubts import Doubt
from masa_like.errors import NoModelError
from masa_like.factory import Task
from masa_like.factory.as_data import Description
from masa_like.models import TabularMDP
from masa_like.policies.base import Policy
from masa_like.policies.forms import PolicyLike
from masa_like.policies.networks import Network
from masa_like.reports.rules import rule_texts
from masa_like.reports.text import redacted_text
from masa_like.stack.base import normalisers_in
from masa_like.stack.scan import Stack
from masa_like.stack.settings import KEYWORDS


def stack_of(env: Env | Task) -> Stack:
    """Scan an environment, or a new one of a task, for exact analysis. That films nothing."""
    return Stack(env.replace(record_video=False).make() if isinstance(env, Task) else env)


def task_of(stack: Stack) -> Task:
    """Return the task that made a stack, or one that describes a stack that was built by hand."""
    if isinstance(stack.task, Task):
        return stack.task
    spec = stack.spec
    return Task(
        stack.labelled.env,
        spec.constraints.given,
        spec.horizon,
        label_fn=spec.labeller.label_fn,
        signals=spec.labeller.signals,
    )


def setup_of(task: Task) -> dict[str, object]:
    """Return what a report's `setup` says of its task, without any recording."""
    return recorded((task.replace(record_video=False) if task.video else task).describe())


def recorded(description: Description) -> dict[str, object]:
    return {"task": description.data, "not_data": description.not_data, "code": description.code()}


def provenance(stack: Stack, given: PolicyLike, policy: Policy) -> dict[str, Any]:
    """Return the fields of a `Report` that describe what was judged, and the software."""
    task, shield = task_of(stack), stack.shield
    setup = setup_of(task) | {
        "layers": [type(each).__name__ for each in stack.layers][::-1],
        "shield": None if shield is None or shield.bound is None else shield.bound.alpha,
    }
    if shield is not None:
        setup |= {"shield_rule": shield.summary, "shield_penalty": shield.penalty}
    with suppress(NoModelError):
        setup["model"] = _model_text(stack.finite.model)
    return {
        "environment": task.entry.name,
        "policy": policy.name if isinstance(policy, Network) else policy_text(given),
        "deterministic": policy.deterministic,
        "setup": setup,
        "rules": rule_texts(stack.spec.constraints),
        "versions": versions(stack.env.unwrapped, policy.source),
    }


def stack_doubts(stack: Stack, policy: Policy) -> Iterator[Doubt]:
    """Yield why the stack or the policy may not be what the user means to judge."""
    for name in normalisers_in(stack.labelled.env) if stack.labelled._reads_obs else ():
        yield Doubt(
            "under_labels",
            f"The normaliser {name} is inside the labels, so label_fn and signals see "
            "standardised observations, on which a threshold in real units may never hold.",
            "Give make_env the bare environment, and the normaliser as one of its wrappers.",
        )
    yield from unused_settings(stack)
    yield from policy.doubts
    if isinstance(policy, Network):
        yield from policy.doubts_in(stack.env)


def unused_settings(stack: Stack) -> Iterator[Doubt]:
    """Doubt what was assigned to an outer wrapper, and only looks like a part of the task."""
    source, real = stack.constrained, dict[str, object]()
    for origin in filter(None, (part._origin for part in stack.spec.constraints.parts)):
        real |= {name: origin.options.get(name) for name in keywords(origin.factory)}
    if "cost_fn" in real:
        real["cost_when"] = getattr(source.cost_fn, "formula", None)
    real |= {"cost_fn": source.cost_fn, "label_fn": source.label_fn}
    for layer in takewhile(lambda layer: layer is not source, stack.layers):
        cls = type(layer)
        # A user's constructor may keep anything under these names.
        if not cls.__init__.__module__.startswith(("gymnasium.", "stable_baselines3.")):
            continue
        for name in sorted(real.keys() & set(KEYWORDS) - {"obs_type"}):
            value = real[name] if hasattr(cls, name) else getattr(layer, name, real[name])
            if value is not real[name] and not np.array_equal(value, real[name]):  # type: ignore[arg-type]
                yield Doubt(
                    "unused_setting",
                    f"{cls.__name__} has a {name} of its own, which plays no part in the verdict.",
                    f"To change the task, pass {name}= to make_env.",
                )


def versions(*objects: object) -> dict[str, str]:
    """Return the versions of our own stack, and of the packages that these objects come from.

    What an object holds counts too: MuJoCo's environments are Gymnasium's, but their data is not.
    """
    found = {
        "masa_like": _version("masa_like"),
        "gymnasium": gym.__version__,
        "numpy": np.__version__,
        "scipy": _version("scipy"),
        "python": platform.python_version(),
    }
    held = [part for each in objects for part in getattr(each, "__dict__", {}).values()]
    modules = {cls.__module__ for each in (*objects, *held) for cls in type(each).__mro__}
    packages = {str(module).partition(".")[0] for module in modules} - sys.stdlib_module_names
    others = {name: _version(name) for name in sorted(packages - found.keys())}
    return {name: version for name, version in (found | others).items() if version}


@cache
def _version(package: str) -> str:
    from importlib import metadata

    try:
        return metadata.version(package)
    except (metadata.PackageNotFoundError, ValueError):
        return str(getattr(sys.modules.get(package), "__version__", ""))


def policy_text(policy: PolicyLike) -> str:
    if isinstance(policy, np.ndarray | list | tuple):
        return _words(np.asarray(policy, np.float64))
    return policy if isinstance(policy, str) else redacted_text(_words(policy))


def _words(value: object) -> str:
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        return f"array {value.shape}, SHA-256 {_hash(value)}"
    if isinstance(value, partial):
        named = [f"{name}={_words(each)}" for name, each in value.keywords.items()]
        return f"partial({', '.join([*map(_words, (value.func, *value.args)), *named])})"
    if isinstance(name := getattr(value, "__qualname__", None), str):
        return name
    return re.sub(" at 0x[0-9a-fA-F]+", "", repr(value))


def _model_text(model: TabularMDP) -> str:
    labelling = model._labelling
    letters = repr([sorted(letter) for letter in labelling.letters]).encode()
    digest = _hash(
        *(model.initial, model.terminal, model._offsets, model._successors),
        *(model._probabilities, model._rewards, labelling.letter_of, np.frombuffer(letters, "u1")),
    )
    return f"{model.n_states} states, {model.n_actions} actions, SHA-256 {digest}"


def _hash(*arrays: object) -> str:
    digest = sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]
