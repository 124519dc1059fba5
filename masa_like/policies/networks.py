"""Stable-Baselines3 models: their normalisers, their probabilities, and calls in batches."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from masa_like._arrays import Array, Floats
from masa_like._gym import Env, Observation, layers
from masa_like.batch.engine import Engine
from masa_like.core.doubts import Doubt
from masa_like.policies.base import Spaces, distributions
from masa_like.policies.functions import Function, require_finite

_LIBRARIES = ("stable_baselines3", "sb3_contrib")
# All that those libraries' `predict` methods read of an algorithm.
_NEEDED_TO_PREDICT = ("policy", "action_space", "observation_space", "exploration_rate")
_NOT_STATISTICS = ("venv", "class_attributes", "returns", "old_obs", "old_reward")
_LOAD_IT = "Load it with its normaliser: load(path, env=VecNormalize.load(statistics, venv))."
_LOST_NORMALISER = Doubt(
    "normaliser",
    "The model was trained under VecNormalize, but has none now, so it got observations as the "
    "environment gives them.",
    _LOAD_IT,
)


@dataclass(frozen=True)
class WithNormaliser:
    """A loaded model, with the `VecNormalize` that it was trained under."""

    model: Any
    normaliser: Any

    def predict(self, observation: Observation, *args: Any, **kwargs: object) -> Any:
        return self.model.predict(self.normaliser.normalize_obs(observation), *args, **kwargs)


def is_network(source: object) -> bool:
    if "stable_baselines3" not in sys.modules:  # Then nothing can be one of its models.
        return False
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.policies import BasePolicy

    return isinstance(source, BaseAlgorithm | BasePolicy | WithNormaliser)


class Network(Function):
    """A model's network behind its frozen normalisers, without its environment or its buffers.

    Attributes:
        name: The model's class, with a hash of the weights and the normalisers' statistics.
    """

    def __init__(
        self, given: Any, where: Spaces, deterministic: bool, bound: Mapping[str, object]
    ) -> None:
        from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
        from stable_baselines3.common.vec_env import VecNormalize

        if isinstance(given, WithNormaliser):
            model, found = given.model, [given.normaliser]
        else:
            trained_on = layers(getattr(given, "env", None))
            model, found = given, [x for x in trained_on if isinstance(x, VecNormalize)][::-1]
        self._normalisers = [_Frozen(each) for each in found]
        self._trained_under = _standardisers(getattr(model, "env", None))
        self._network = network = getattr(model, "policy", model)
        # A user's own `predict` may read anything, and may not take batches.
        is_stock = _has_stock_predict(model) and _has_stock_predict(network)
        super().__init__(_lean(model) if is_stock else model, where, deterministic, bound)
        self._is_stock = is_stock = is_stock and bound.keys() <= {"deterministic"}
        deterministic = deterministic and bool(bound.get("deterministic", True))
        actor = getattr(network, "actor", network)
        keeps_noise = getattr(actor, "use_sde", False)
        if keeps_noise and not deterministic:
            self._reset = partial(actor.reset_noise, 1)
        # One draw of gSDE's noise, or of whether DQN explores, would serve all copies of a batch.
        shares_draws = keeps_noise or hasattr(model, "exploration_rate")
        independent = deterministic or not shares_draws
        self.acts_in_batches = is_stock and self.masks is None and independent
        # An on-policy model sets this only under VecNormalize, and saves it.
        had_one = isinstance(model, OnPolicyAlgorithm) and model._last_original_obs is not None
        if had_one and not found:
            self.doubts += (_LOST_NORMALISER,)
        seen = min((each.count() for each in self._normalisers), default=math.inf)
        # One that learnt along with the model has seen an observation for each of its steps.
        if seen < (steps := getattr(model, "num_timesteps", 0)) / 2:
            self.doubts += (
                Doubt(
                    "normaliser",
                    f"The model was trained for {steps:,} steps, but its VecNormalize has seen "
                    f"{seen:,.0f} observations, so it may not be the one that the model learnt "
                    "under.",
                    _LOAD_IT,
                ),
            )

    @property
    def name(self) -> str:
        digest = sha256()
        for weights in self._network.state_dict().values():
            digest.update(weights.detach().cpu().numpy().tobytes())
        for normaliser in self._normalisers:
            digest.update(normaliser.statistics())
        under = " under VecNormalize" if self._normalisers else ""
        return f"{type(self.source).__name__}{under}, SHA-256 {digest.hexdigest()[:16]}"

    def doubts_in(self, env: Env) -> Iterator[Doubt]:
        """Warn if `env` standardises observations otherwise than the training environment did."""
        then, now = self._trained_under, _standardisers(env)
        if any(np.array_equal(old, new) for _, old in then for _, new in now):
            return
        if then:
            yield (
                Doubt(
                    "normaliser",
                    f"The model was trained under {then[0][0]}, but this environment has no "
                    "normaliser with its statistics, so the model sees other observations than it "
                    "learnt from.",
                    "Add the wrapper, and give it those statistics.",
                )
            )
        elif now and self._normalisers:
            yield (
                Doubt(
                    "normaliser",
                    f"Observations are normalised twice: by {now[0][0]}, and by the model's own "
                    "VecNormalize.",
                    "Unless it was trained so, take the wrapper away.",
                )
            )

    def act_in_batch(self, engine: Engine, step: int) -> Array:
        actions: Array = self._ask(engine.observations(), engine.num_envs)
        require_finite(actions)
        return actions

    def _ask(self, observation: Observation, copies: int = 1) -> Any:
        return super()._ask(self._normalised(observation), copies)

    def _normalised(self, observation: Observation) -> Observation:
        for normaliser in self._normalisers:
            observation = normaliser(observation)
        return observation

    def _row(self, observation: Observation) -> Floats:
        """Give the chances with which the model samples, where the library shows them."""
        network, n_actions = self._network, spaces.flatdim(self._actions)
        if self.deterministic is not False or not self._is_stock:
            return super()._row(observation)
        if (rate := getattr(self.source, "exploration_rate", None)) is not None:
            greedy, _ = network.predict(self._normalised(observation), deterministic=True)
            row = np.full(n_actions, rate / n_actions)
            row[greedy] += 1 - rate
            return row
        if not hasattr(network, "get_distribution") or hasattr(network, "lstm_actor"):
            return super()._row(observation)
        import torch

        masks = [] if self.masks is None else [self.masks()]
        network.set_training_mode(False)
        with torch.no_grad():
            tensor, _ = network.obs_to_tensor(self._normalised(observation))
            chances = network.get_distribution(tensor, *masks).distribution.probs
        row = chances.cpu().numpy().astype(np.float64).ravel()
        return distributions(row / row.sum())


class _Frozen:
    """A copy of a `VecNormalize`'s statistics. The class itself pickles only with a venv."""

    def __init__(self, normaliser: Any) -> None:
        self._cls = type(normaliser)
        own = vars(normaliser).items()
        self._state = deepcopy({name: x for name, x in own if name not in _NOT_STATISTICS})

    def __call__(self, observation: Observation) -> object:
        normaliser = object.__new__(self._cls)
        normaliser.__dict__ = self._state
        return normaliser.normalize_obs(observation)

    def statistics(self) -> bytes:
        return b"".join(each.mean.tobytes() + each.var.tobytes() for each in self._moments())

    def count(self) -> float:
        """Return how many observations the statistics come from, or infinity if it uses none."""
        used = self._moments() if self._state["norm_obs"] else []
        return min((float(each.count) for each in used), default=math.inf)

    def _moments(self) -> list[Any]:
        moments = self._state.get("obs_rms", {})
        return list(moments.values()) if isinstance(moments, dict) else [moments]


def _standardisers(env: Any) -> list[tuple[str, Any]]:
    """Return the name and mean of each normaliser but `VecNormalize`, in a vector's copies too."""
    from stable_baselines3.common.vec_env import VecNormalize

    found = []
    for layer in layers(env):
        # Stable-Baselines3's wrappers forward unknown names to what they wrap.
        own = layer if isinstance(layer, gym.Env) else SimpleNamespace(**vars(layer))
        mean = getattr(getattr(own, "obs_rms", None), "mean", None)
        if (
            mean is not None
            and getattr(own, "norm_obs", True)
            and not isinstance(layer, VecNormalize)
        ):
            found.append((type(layer).__name__, np.copy(mean)))
        copies = getattr(own, "envs", [])
        for each in copies if isinstance(copies, list | tuple) else [copies]:
            found += _standardisers(each)
    return found


def _has_stock_predict(model: Any) -> bool:
    predict: Callable[..., Any] = model.predict
    module = getattr(predict, "__module__", None) or ""
    return "predict" not in vars(model) and module.partition(".")[0] in _LIBRARIES


def _lean(model: Any) -> Any:
    """Return an algorithm that can only predict, so that it is small and pickles."""
    if "policy" not in vars(model):
        return model
    lean = object.__new__(type(model))
    vars(lean).update({k: v for k, v in vars(model).items() if k in _NEEDED_TO_PREDICT})
    return lean
