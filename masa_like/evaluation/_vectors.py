"""Running episodes in a vector environment, and reading their verdicts from its infos."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from copy import deepcopy
from functools import partial
from itertools import islice
from types import SimpleNamespace
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorObservationWrapper
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from masa_like._arrays import Flags, has_nan
from masa_like._gym import Action, Env, Observation, VectorEnv, layers
from masa_like.core import infos as layout
from masa_like.core.doubts import Doubt
from masa_like.core.episode import Act
from masa_like.core.infos import InfoDict
from masa_like.core.instability import instability_of
from masa_like.core.randomness import SEEDS
from masa_like.core.records import EpisodeRecord, Outcome, Step
from masa_like.errors import InvalidTypeError, InvalidValueError, VideoError
from masa_like.evaluation._beneath import counting
from masa_like.evaluation._episodes import StackRunner, frozen
from masa_like.evaluation._memory import FirstEpisodes
from masa_like.evaluation._runner import Chunk, Place, Replayed, Video, row_of, seeded_generators
from masa_like.evaluation.probes import random_steps, sampler
from masa_like.policies.base import Spaces
from masa_like.policies.forms import PolicyLike, policy_for
from masa_like.policies.functions import DIVERGED
from masa_like.reports.sample import Sample
from masa_like.stack.base import Effect, effect_of
from masa_like.stack.scan import Stack
from masa_like.vector.batched import BatchedVectorEnv
from masa_like.vector.choice import autoreset_of
from masa_like.vector.rows import info_of, merged_infos
from masa_like.wrappers.vector_base import copies_have, copies_of

# The observations, the actions that led there, the infos, and the two kinds of ending.
_Move = tuple[list[Observation], Action, InfoDict, Flags, Flags]


class VectorEpisodes(StackRunner):
    """Resets the vector, takes one episode from each copy, and starts again.

    To take episodes as they finish would favour the short ones.
    """

    def __init__(self, envs: VectorEnv, given: PolicyLike, deterministic: bool | None) -> None:
        if not copies_have(envs, "_info_reader"):
            raise InvalidTypeError(
                f"{envs!r} has no constraint. Give it one: make_vec_env(envs, constraint, horizon)."
            )
        if len({repr(each.bounds) for each in copies_of(envs).get_attr("_info_reader")}) > 1:
            raise InvalidValueError("The copies have different bounds. Evaluate each on its own.")
        self._envs, self.least_chunk, stack = envs, envs.num_envs, _stack_of_a_copy(envs)
        if stack.spec.horizon is None:
            raise InvalidValueError("The copies have no horizon. Put a TimeLimit innermost.")
        self._constraints, self._horizon = stack.spec.constraints, stack.spec.horizon
        masks = None if stack.shield is None else partial(_masks_of, envs)
        where = Spaces(envs.single_observation_space, envs.single_action_space, masks)
        self._describe(stack, given, policy_for(given, where, self._horizon, deterministic))
        self._each = []
        if not self._policy.acts_in_batches:  # It may have a memory, which copies must not share.
            for at in range(envs.num_envs):
                own = where._replace(masks=masks and partial(masks, at))
                self._each.append(policy_for(deepcopy(given), own, self._horizon, deterministic))
        self._first, self._chunks = FirstEpisodes(self._each[:1]), dict[int, Chunk]()
        self._labeller, self._hidden = stack.spec.labeller, Counter[str]()

    def doubts(self, sample: Sample) -> Iterable[Doubt]:
        yield from super().doubts(sample)
        yield from self._first.doubts(lambda number: self._play(self._chunks[number], 0, None))
        for layer in layers(getattr(self._envs.unwrapped, "source", None)):
            is_alike = isinstance(layer, VectorObservationWrapper) and (
                layer.single_observation_space.shape == layer.env.single_observation_space.shape
            )
            if is_alike and self._stack.labelled._reads_obs:
                message = f"{type(layer).__name__} changes observations before the rules read them."
                yield Doubt("under_labels", message, "Put it around make_vec_env's result.")

    @contextmanager
    def _watched(self, chunk: Chunk) -> Iterator[list[Env]]:
        """Count what happens under the labels, and yield what they are put on in this process."""
        own: Any = self._envs.unwrapped
        is_ours = not hasattr(own, "source")
        inner = own if is_ours else own.source.unwrapped
        copies = inner.envs if isinstance(inner, SyncVectorEnv) else []
        here = [Stack(each).labelled.env if is_ours else each for each in copies]
        self._hidden.clear()
        with ExitStack() as watches:
            for each in here:
                watches.enter_context(counting(each, {None: self._labeller}, self._hidden))
            # Other processes cannot be watched, so one more copy plays here, at random.
            if not (here or chunk.number) and hasattr(inner, "env_fns"):
                env = (
                    self._stack.labelled.env
                    if is_ours
                    else watches.enter_context(inner.env_fns[0]())
                )
                if any(effect_of(x) is not Effect.NEUTRAL for x in list(layers(env))[:-1]):
                    draw = sampler(env.action_space, rng := np.random.default_rng(0), wild=False)
                    with counting(env, {None: self._labeller}, self._hidden):
                        list(islice(random_steps(env, draw, rng), 1000))
            yield here

    def chunk_size(self, episodes: int) -> int:
        return self._envs.num_envs

    def run(self, chunk: Chunk) -> Generator[Sample, None, None]:
        yield self._play(chunk, 0, None)

    def replay(self, place: Place, video: Video | None = None) -> Replayed:
        if video is not None:
            raise VideoError("A vector's episodes cannot be filmed. Evaluate one environment.")
        steps: list[Step] = []
        return Replayed(
            steps, row_of(self._play(place.chunk, place.position, steps), place.position)
        )

    def _play(self, chunk: Chunk, watched: int, steps: list[Step] | None) -> Sample:
        live, names = np.arange(self._envs.num_envs) < chunk.size, list(self._constraints)
        labels, most_costly, lasts = set[str](), np.zeros(len(names)), dict[int, InfoDict]()
        nan, cut = np.zeros((2, len(live)), np.bool_)
        replaced = np.zeros(len(live), np.intp)
        unstable = set[int]()
        with (
            frozen(self._envs, *getattr(self._envs.unwrapped, "envs", ())),
            self._watched(chunk) as here,
            closing(self._moves(chunk)) as moves,
        ):
            for seen, actions, infos, terminated, truncated in moves:
                if actions is None:
                    checks = list(map(instability_of, here))
                unstable.update(
                    at for at, check in enumerate(checks) if check and live[at] and check()
                )
                if (ended := terminated | truncated).any() or actions is None:
                    layout.finished(infos)  # It refuses infos that lack a verdict or a return.
                if ended.any():
                    layout.verdict_in(infos["constraint"], ended)
                labels.update(*set(infos["labels"][live]))
                costs = [
                    part["step"].get("raw_cost", part["step"]["cost"])
                    for part in self._parts(infos)
                ]
                most_costly = np.maximum(most_costly, np.max(costs, axis=1, initial=0, where=live))
                replaced += live & infos.get("shield", {}).get("intervened", False)
                nan |= live & list(map(has_nan, seen))
                if steps is not None and live[watched]:
                    ends = bool(terminated[watched]), bool(truncated[watched])
                    steps.append(self._step(watched, seen, actions, info_of(infos, watched), ends))
                for at in np.flatnonzero(live & layout.judged(infos)).tolist():
                    lasts[at], live[at], cut[at] = info_of(infos, at), False, not terminated[at]
                if not live.any():
                    break
        unstable.update(at for at, last in lasts.items() if "diverged" in last["constraint"])
        self._first.playing, self._hidden["diverged"] = False, len(unstable)
        ends_of = [lasts[at] for at in range(chunk.size)]
        totals = _columns([last["metrics"]["episode"] for last in ends_of])
        if not np.isfinite(totals["ep_reward"]).all():
            raise InvalidValueError(f"An episode's return is not finite. {DIVERGED}")
        record = EpisodeRecord(
            totals["ep_reward"],
            totals["ep_length"],
            _outcome([last["constraint"] for last in ends_of]),
            list(map(_outcome, zip(*map(self._parts, ends_of), strict=True))),
            most_costly.tolist(),
            frozenset(labels),
            replaced[: chunk.size] if "shield" in ends_of[0] else None,
        )
        cut_short = cut[: chunk.size] & (totals["ep_length"] < self._horizon)
        return Sample.of(
            record,
            self._constraints,
            nan=nan[: chunk.size],
            cut_short=cut_short,
            hidden=+self._hidden,
        )

    def _moves(self, chunk: Chunk) -> Generator[_Move, None, None]:
        """Yield the reset, and then each step. An episode's end shows its last state."""
        envs, seeds, policies = self._envs, chunk.seeds(), self._each or [self._policy]
        rng, nobody = np.random.default_rng(seeds), np.zeros(envs.num_envs, np.bool_)
        with seeded_generators([each.source for each in policies], seeds.spawn(1)[0]):
            obs, infos = envs.reset(seed=int(rng.integers(SEEDS - envs.num_envs)))
            for policy in policies:
                policy.seed(rng)
                policy.begin()
            acts: list[Act] = [each.act for each in self._each]
            if acts:
                acts[0] = self._first.watch(acts[0], chunk.number)
                self._chunks.setdefault(chunk.number, chunk)
            yield list(iterate(envs.observation_space, obs)), None, infos, nobody, nobody
            for step in range(self._horizon):
                actions = self._act(acts, obs, step)
                obs, _, terminated, truncated, infos = envs.step(deepcopy(actions))
                seen, ended = list(iterate(envs.observation_space, obs)), terminated | truncated
                if "final_info" in infos:
                    seen = [infos["final_obs"][at] if ended[at] else x for at, x in enumerate(seen)]
                    infos = merged_infos(ended, infos["final_info"], infos)
                yield seen, actions, infos, terminated, truncated
                if ended.any() and autoreset_of(envs) is AutoresetMode.DISABLED:
                    obs, _ = envs.reset(options={"reset_mask": ended})
        raise InvalidValueError("A copy's episode outlasted the horizon, and has no verdict.")

    def _act(self, acts: list[Act], obs: Observation, step: int) -> Action:
        envs = self._envs
        if not acts:
            batch: Any = SimpleNamespace(num_envs=envs.num_envs, observations=lambda: obs)
            return self._policy.act_in_batch(batch, step)
        each = zip(acts, iterate(envs.observation_space, obs), strict=True)
        blank: Action = create_empty_array(envs.single_action_space, envs.num_envs)
        return concatenate(envs.single_action_space, [act(x, step) for act, x in each], blank)

    def _parts(self, infos: InfoDict) -> list[InfoDict]:
        if not self._constraints.named:
            return [infos["constraint"]]
        return [infos["constraints"][name] for name in self._constraints]

    def _step(
        self,
        at: int,
        seen: list[Observation],
        actions: Action,
        info: InfoDict,
        ends: tuple[bool, bool],
    ) -> Step:
        action = None if actions is None else list(iterate(self._envs.action_space, actions))[at]
        executed = action if action is None else info.get("shield", {}).get("executed", action)
        reward = float(info.get("metrics", {}).get("step", {}).get("reward", 0.0))
        cost, obs = float(info["raw_cost" if "raw_cost" in info else "cost"]), deepcopy(seen[at])
        state = Step(obs, executed, executed, reward, info["labels"], cost, *ends, info)
        return state._replace(action=action, judged=[state])


def _stack_of_a_copy(envs: VectorEnv) -> Stack:
    base: Any = envs.unwrapped
    if isinstance(base, BatchedVectorEnv):
        return Stack(base._single)
    return Stack(base.envs[0] if isinstance(base, SyncVectorEnv) else base.env_fns[0]())


def _masks_of(envs: VectorEnv, at: int | slice = slice(None)) -> Flags:
    return np.stack(copies_of(envs).get_attr("action_masks"))[at]


def _columns(episodes: list[InfoDict]) -> InfoDict:
    return {key: np.array([each[key] for each in episodes]) for key in episodes[0]}


def _outcome(reports: Any) -> Outcome:
    metrics = _columns([each["episode"] for each in reports])
    return Outcome(metrics.pop("cum_cost"), metrics.pop("satisfied") == 1, metrics)
