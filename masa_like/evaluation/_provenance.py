"""What a report says of how it was made, so that it can be repeated."""

import platform
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from hashlib import sha256
from typing import Any

import gymnasium as gym
import numpy as np

from masa_like._gym import get_wrapped, layers
from masa_like.constraints import Constraint
from masa_like.constraints.named import ConstraintSet
from masa_like.errors import NoModelError
from masa_like.evaluation._fingerprint import fingerprint, without_addresses
from masa_like.models import TabularMDP
from masa_like.policies.base import Policy
from masa_like.policies.forms import PolicyLike
from masa_like.policies.networks import Network
from masa_like.reports.identity import with_fingerprint
from masa_like.wrappers.base import Effect, effect_of, normalisers_in
from masa_like.wrappers.labelled import LabelledEnv
from masa_like.wrappers.settings import unused_settings
from masa_like.wrappers.stack import StackView


def provenance(stack: StackView, given: PolicyLike, policy: Policy) -> dict[str, Any]:
    """Return the fields of a `Report` that describe what was judged, and the software."""
    name, env_kwargs = stack.made_from
    shield, base, labeller = stack.shield, stack.env.unwrapped, stack.spec.labeller
    inner = list(layers(_under_the_labels(stack)))[-2::-1]
    setup = {
        "layers": [type(each).__name__ for each in stack.layers][::-1],
        "inner_layers": [type(x).__name__ for x in inner if effect_of(x) is not Effect.NEUTRAL],
        "env_kwargs": described(env_kwargs),
        "label_fn": text_of(labeller.label_fn),
        "signals": described(labeller.signals),
        "constraint": constraint_options(stack.spec.constraints),
        "shield": None if shield is None or shield.bound is None else shield.bound.alpha,
    }
    if shield is not None:
        setup |= {"shield_rule": shield.summary, "shield_penalty": shield.penalty}
    with suppress(NoModelError):
        setup["model"] = _model_text(stack.task.model)
    source = policy.source
    return {
        "environment": name,
        "policy": policy.name if isinstance(policy, Network) else policy_text(given),
        "deterministic": policy.deterministic,
        "setup": setup,
        "versions": versions(base, source),
    }


def stack_doubts(stack: StackView, policy: Policy) -> Iterator[str]:
    """Yield why the stack or the policy may not be what the user means to judge."""
    for name in normalisers_in(_under_the_labels(stack)):
        yield (
            f"The normaliser {name} is inside the labels, so label_fn and signals see "
            "standardised observations, on which a threshold in real units may never hold. Pass "
            "it in make_env's wrappers= instead."
        )
    yield from unused_settings(stack.env)
    yield from policy.doubts
    if isinstance(policy, Network):
        yield from policy.doubts_in(stack.env)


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
    return policy if isinstance(policy, str) else _words(policy)


def constraint_options(constraints: ConstraintSet) -> dict[str, Any]:
    lone, named = constraints.whole_and_parts(list(map(_options, constraints.parts)), dict)
    return named or lone


def described(options: Mapping[str, Any]) -> dict[str, str]:
    return {name: text_of(value) for name, value in options.items()}


def text_of(value: Any) -> str:
    """Describe a part of a task, in a way that is the same in every run."""
    return with_fingerprint(_words(value), fingerprint(value))


def _words(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        return f"array {value.shape}, SHA-256 {_hash(value)}"
    if isinstance(value, partial):
        named = [f"{name}={_words(each)}" for name, each in value.keywords.items()]
        return f"partial({', '.join([*map(_words, (value.func, *value.args)), *named])})"
    if isinstance(value, set | frozenset):
        return "{" + ", ".join(sorted(map(_words, value))) + "}"
    if isinstance(name := getattr(value, "__qualname__", None), str):
        return name
    return without_addresses(repr(value))


def _under_the_labels(stack: StackView) -> Any:
    labelled: Any = get_wrapped(stack.env, LabelledEnv)
    return labelled.env


def _options(part: Constraint) -> dict[str, str]:
    options = {} if part._origin is None else described(part._origin.options)
    if part._origin is None and part.cost_fn is not None:
        options["cost_fn"] = text_of(part.cost_fn)
    return options


def _model_text(model: TabularMDP) -> str:
    labelling = model._labelling
    letters = repr([sorted(letter) for letter in labelling.letters]).encode()
    digest = _hash(
        *(model.initial, model.terminal, model._offsets, model._successors),
        *(model._probabilities, model._rewards, labelling.letter_of, np.frombuffer(letters, "u1")),
    )
    return f"{model.n_states} states, {model.n_actions} actions, SHA-256 {digest}"


def _hash(*arrays: Any) -> str:
    digest = sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]
