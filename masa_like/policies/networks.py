"""Stable-Baselines3 models: their normalisers, their probabilities, and calls in batches."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from masa_like._arrays import Array, Floats
from masa_like._gym import Action, Env, Observation, Space, layers
from masa_like.batch.engine import Engine
from masa_like.core.doubts import Doubt
from masa_like.errors import InvalidValueError
from masa_like.policies.base import Spaces, distributions
from masa_like.policies.functions import NEEDS_A_TABLE, Function, require_finite

if TYPE_CHECKING:
    from stable_baselines3.common.policies import BasePolicy
    from stable_baselines3.common.vec_env import VecNormalize

_LIBRARIES = ("stable_baselines3", "sb3_contrib")
# All that those libraries' `predict` methods read of an algorithm.
_NEEDED_TO_PREDICT = ("policy", "action_space", "observation_space", "exploration_rate")
_NOT_STATISTICS = ("venv", "class_attributes", "returns", "old_obs", "old_reward")
NAME_IT = (
    "Load the model with masa_like.adapters.sb3.load, and name its normaliser with "
    "normaliser=PATH, or say that it has none with normaliser=False."
)


@dataclass(eq=False)
class SavedModel:
    """The network of a saved model, with all else that decides how it acts.

    Attributes:
        kind: Its algorithm if a run folder says so, and else the class of its network.
        policy: The Stable-Baselines3 policy.
        normaliser: The `VecNormalize` that it was trained under, or None.
        doubts: Why this may not be the policy that was trained.
        action_repeat: For how many steps it holds each action.
        exploration_rate: For a Q-network, its chance of a random action when it samples.
        judged_deterministically: Whether it is judged on its likeliest actions, by default.
    """

    kind: str
    policy: "BasePolicy"
    normaliser: "VecNormalize | None"
    doubts: tuple[Doubt, ...]
    action_repeat: int
    exploration_rate: float | None
    judged_deterministically: bool

    def __post_init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Begin an episode, with no action held."""
        self._held: Action = None
        self._steps: Array = np.zeros((), np.int64)

    def predict(
        self,
        observation: Observation,
        state: object = None,
        episode_start: Array | None = None,
        deterministic: bool = False,
        **more: object,
    ) -> tuple[Array, object]:
        """As a model's `predict`. Call `reset` between episodes, or pass `episode_start`."""
        if self.normaliser is not None:
            observation = self.normaliser.normalize_obs(observation)
        actor = _actor_of(self.policy, self.exploration_rate)
        actions, state = actor.predict(observation, state, episode_start, deterministic, **more)
        if self.action_repeat > 1:
            copies = actions.shape[: actions.ndim - len(self.policy.action_space.shape or ())]
            starts = False if episode_start is None else np.reshape(episode_start, copies)
            self._steps = np.where(starts, 0, self._steps) + 1
            if (keeps := (self._steps - 1) % self.action_repeat > 0).any():
                actions = np.where(keeps.T, self._held.T, actions.T).T
            self._held = actions
        return actions, state


def was_normalised(attributes: Mapping[str, Any]) -> bool | None:
    """Return whether a model with these attributes learnt under `VecNormalize`; None if unknown."""
    space = attributes["observation_space"]
    parts = space.spaces.values() if isinstance(space, spaces.Dict) else [space]
    raw, seen = attributes.get("_last_original_obs"), attributes.get("_last_obs")
    if raw is None or not any(isinstance(part, spaces.Box) for part in parts):
        return False
    if "buffer_size" not in attributes:
        return True
    # An off-policy model saves a raw observation in any case: without a normaliser, the one before.
    return False if data_equivalence(raw, seen, exact=True) else None


def same_space(trained: Space, given: Space) -> bool:
    """Return whether a network's space is this one, but for the dtype and an image's layout."""
    if isinstance(trained, spaces.Dict) and isinstance(given, spaces.Dict):
        return trained.keys() == given.keys() and all(
            same_space(trained[k], given[k]) for k in given
        )
    if not (isinstance(trained, spaces.Box) and isinstance(given, spaces.Box)):
        return trained == given
    ends = np.array([given.low, given.high], np.float64)
    if trained.shape != given.shape and given.dtype == np.uint8:
        ends = np.moveaxis(ends, -1, 1)
    own = np.array([trained.low, trained.high], np.float64)
    return own.shape == ends.shape and np.allclose(own, ends)


def require_actions(network: "BasePolicy", actions: Space) -> None:
    if not same_space(network.action_space, actions):
        raise InvalidValueError(
            f"The model acts in {network.action_space}, but the task takes {actions}. Give the "
            "task the wrappers of training."
        )


def is_network(source: object) -> bool:
    if "stable_baselines3" not in sys.modules:  # Then nothing can be one of its models.
        return False
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.policies import BasePolicy

    return isinstance(source, BaseAlgorithm | BasePolicy | SavedModel)


class Network(Function):
    """A model's network behind its frozen normalisers, without its environment or its buffers.

    Attributes:
        name: The model's class, with a hash of the weights and the normalisers' statistics.
    """

    def __init__(
        self, given: Any, where: Spaces, deterministic: bool, bound: Mapping[str, object]
    ) -> None:
        from stable_baselines3.common.vec_env import VecNormalize

        if is_saved := isinstance(given, SavedModel):
            model = _actor_of(given.policy, given.exploration_rate)
            found = [] if given.normaliser is None else [given.normaliser]
        else:
            trained_on = layers(getattr(given, "env", None))
            model, found = given, [x for x in trained_on if isinstance(x, VecNormalize)][::-1]
        self._normalisers = [_Frozen(each) for each in found]
        self._trained_under = _standardisers(getattr(model, "env", None))
        self._network = network = getattr(model, "policy", model)
        self._kind = given.kind if is_saved else type(model).__name__
        self._repeat: int = getattr(given, "action_repeat", 1)
        self._held: Action = None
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
        if is_stock:
            require_actions(network, where.actions)
        if is_saved:
            self.doubts += given.doubts
        else:
            self.doubts += tuple(self._doubts_of(model))

    def _doubts_of(self, model: Any) -> Iterator[Doubt]:
        """A model that has lost its environment has lost its normaliser too."""
        had_one = was_normalised(vars(model)) if hasattr(model, "num_timesteps") else False
        if not self._normalisers and (had_one or (had_one is None and model.env is None)):
            was = "was" if had_one else "may have been"
            message = f"The model {was} trained under VecNormalize, but has none now, so it got "
            yield Doubt("normaliser", message + "the environment's own observations.", NAME_IT)
        seen = min((each.count() for each in self._normalisers), default=math.inf)
        # One that learnt along with the model has seen an observation for each of its decisions.
        if seen < (steps := getattr(model, "num_timesteps", 0)) / self._repeat / 2:
            yield Doubt(
                "normaliser",
                f"The model was trained for {steps:,} steps, but its VecNormalize has seen "
                f"{seen:,.0f} observations, so it may not be the one that the model learnt under.",
                NAME_IT,
            )

    @property
    def name(self) -> str:
        digest = sha256()
        for weights in self._network.state_dict().values():
            digest.update(weights.detach().cpu().numpy().tobytes())
        for normaliser in self._normalisers:
            digest.update(normaliser.statistics())
        under = " under VecNormalize" if self._normalisers else ""
        under += f", with action repeat {self._repeat}" if self._repeat > 1 else ""
        return f"{self._kind}{under}, SHA-256 {digest.hexdigest()[:16]}"

    def doubts_in(self, env: Env) -> Iterator[Doubt]:
        """Warn if `env` standardises observations otherwise than the training environment did."""
        then, now = self._trained_under, _standardisers(env)
        if any(np.array_equal(old, new) for _, old in then for _, new in now):
            return
        trained, given = self._network.observation_space, env.observation_space
        if not then and self._is_stock and not same_space(trained, given):
            yield Doubt(
                "normaliser",
                f"The model learnt from observations in {trained}, but gets them from {given}.",
                "Give the task the wrappers of training.",
            )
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

    def act(self, observation: Observation, step: int) -> Action:
        if step % self._repeat == 0:
            self._held = super().act(observation, step)
        # A wrapper may scale an action in place.
        return self._held if self._repeat == 1 else deepcopy(self._held)

    def act_in_batch(self, engine: Engine, step: int) -> Array:
        if step % self._repeat == 0:
            self._held = self._ask(engine.observations(), engine.num_envs)
            require_finite(self._held)
        return np.array(self._held)

    def _ask(self, observation: Observation, copies: int = 1) -> Any:
        return super()._ask(self._normalised(observation), copies)

    def _normalised(self, observation: Observation) -> Observation:
        for normaliser in self._normalisers:
            observation = normaliser(observation)
        return observation

    def _row(self, observation: Observation) -> Floats:
        """Give the chances with which the model samples, where the library shows them."""
        if self._repeat > 1:
            raise InvalidValueError(
                f"The policy holds its actions, so it has a memory. {NEEDS_A_TABLE}"
            )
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

    def __init__(self, normaliser: "VecNormalize") -> None:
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


def _standardisers(env: object) -> list[tuple[str, Array]]:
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
    predict: Callable[..., object] = model.predict
    module = getattr(predict, "__module__", None) or ""
    return "predict" not in vars(model) and module.partition(".")[0] in _LIBRARIES


def _actor_of(network: "BasePolicy", exploration_rate: float | None) -> Any:
    """Return what predicts for a saved network. A Q-network's exploring is its algorithm's."""
    if exploration_rate is None:
        return network
    from stable_baselines3 import DQN

    actor = object.__new__(DQN)
    spaces_of = {name: getattr(network, name) for name in ("observation_space", "action_space")}
    vars(actor).update(spaces_of, policy=network, exploration_rate=exploration_rate)
    return actor


def _lean(model: Any) -> Any:
    """Return an algorithm that can only predict, so that it is small and pickles."""
    if "policy" not in vars(model):
        return model
    lean = object.__new__(type(model))
    vars(lean).update({k: v for k, v in vars(model).items() if k in _NEEDED_TO_PREDICT})
    return lean
