"""`falsify`: a search for an episode that breaks a constraint."""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from masa_like._arrays import Floats
from masa_like._checks import whole_number
from masa_like._files import StrPath
from masa_like._gym import Env
from masa_like.core.actions import same
from masa_like.core.randomness import SEEDS
from masa_like.core.records import EpisodeRecord
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.evaluation._branching import BranchingEpisodes, Cut, Path, Trial, safety
from masa_like.evaluation._runner import Video
from masa_like.factory.task import Task, made
from masa_like.policies.forms import PolicyLike

Ranges = Mapping[str, tuple[float, float] | range]
_POPULATION = 24
# A round of splitting ends after so many branches that get no nearer, or that change nothing.
_PATIENCE, _MOST_REPEATS = 200, 12
_GENERATIONS, _SETTINGS_PER_RANGE = 10, 8
_KEYS = ("obs", "action", "reward", "labels", "cost", "terminated", "truncated")


@dataclass(frozen=True)
class Falsification:
    """What `falsify` found. Finding nothing does not show that a task holds.

    Attributes:
        found: Whether an episode ended unsatisfied.
        steps: That episode as `replay` gives one, or None.
        setting: Its `env_kwargs`, or None.
        least_margin: The least margin of any episode tried, or None if no rule has margins.
        episodes: The work done, in the steps of whole episodes.
    """

    found: bool
    steps: list[dict[str, Any]] | None = field(repr=False)
    setting: dict[str, object] | None
    least_margin: float | None
    episodes: int

    def __str__(self) -> str:
        margin = (
            "" if self.least_margin is None else f" The least margin was {self.least_margin:.4g}."
        )
        if not self.found:
            return f"No failure in {self.episodes:,} episodes' work, which proves nothing.{margin}"
        setting = f", with {self.setting}" if self.setting else ""
        return f"Found a failure after {self.episodes:,} episodes' work{setting}.{margin}"


def falsify(
    task: Task | Env,
    policy: PolicyLike = "uniform",
    *,
    episodes: int = 20_000,
    vary: Ranges | None = None,
    seed: int = 0,
    deterministic: bool | None = None,
    video_folder: StrPath | None = None,
) -> Falsification:
    """Search for an episode that ends unsatisfied, however unlikely it is.

    The guide is a rule's margin, or else the cost so far. Multilevel splitting (Cérou and Guyader,
    2007) searches the noise, and SciPy's differential evolution the ranges in `vary`.

    Args:
        task: A `Task`, or without `vary` also a result of `make_env`.
        policy: As for `evaluate`.
        episodes: A cap on the work: the steps of so many episodes that last to the horizon.
        vary: By name of `env_kwargs`, a pair (low, high), or a `range` of whole numbers.
        seed: Decides the search.
        deterministic: As for `evaluate`.
        video_folder: If given, a failure is recorded there, as "failure-SEED.mp4".

    Examples:
        >>> result = falsify(Task("bridge_crossing"), "uniform")
        >>> result.found, result.steps[-1]["labels"]
        (True, frozenset({'lava'}))
    """
    if vary and not isinstance(task, Task):
        raise InvalidTypeError(
            "vary= makes new environments, so pass a Task, not one that is made."
        )
    search = _Search(task, policy, deterministic, episodes, _checked(vary), seed)
    with suppress(_Over):
        search.run()
    work = math.ceil(search.spent / search.horizon)
    least = None if search.least_margin == math.inf else search.least_margin
    if search.failure is None:
        return Falsification(False, None, None, least, work)
    with search.playing(search.setting) as player:
        steps, satisfied = player.shown(search.failure.path)
        if satisfied:
            raise InvalidValueError(
                "An episode failed, but not when it was played again. The environment or the "
                "policy keeps a memory between episodes, or has noise that no seed reaches."
            )
        if video_folder is not None:
            player.shown(search.failure.path, Video(video_folder, f"failure-{seed}"))
    keys = _KEYS if search.failure.record.interventions is None else (*_KEYS, "executed")
    shown = [
        {key: getattr(step, key) for key in keys}
        | {"judged": [{key: getattr(x, key) for key in (*_KEYS, "info")} for x in step.judged]}
        for step in steps
    ]
    given = getattr(player._stack.task, "env_kwargs", {})
    return Falsification(True, shown, dict(given), least, work)


class _Over(Exception):
    """Ends a search, from within SciPy too."""


class _Search:
    """Rounds, each of which aims at one constraint: first over the settings, then the noise."""

    def __init__(
        self,
        task: Task | Env,
        policy: PolicyLike,
        deterministic: bool | None,
        episodes: int,
        ranges: Ranges,
        seed: int,
    ) -> None:
        self._task, self._policy, self._deterministic = task, policy, deterministic
        self._episodes, self._ranges = whole_number("episodes", episodes), ranges
        self._rng = np.random.default_rng(whole_number("seed", seed, least=0))
        self.failure: Trial | None = None
        self.setting: dict[str, float] = {}
        self.spent, self.horizon, self.least_margin, self._round = 0, 1, math.inf, 0

    def run(self) -> None:
        while True:
            with self.playing(self._worst_setting() if self._ranges else {}) as player:
                # Without ranges, one environment serves all the rounds that the cap allows.
                for _ in range(1 if self._ranges else self._episodes):
                    self._split(player)
                    self._round += 1

    @contextmanager
    def playing(self, setting: dict[str, float]) -> Iterator[BranchingEpisodes]:
        task, self.setting = self._task, setting
        if isinstance(task, Task):
            task = task.replace(env_kwargs={**task.env_kwargs, **setting}, record_video=False)
        with ExitStack() as stack:
            env = stack.enter_context(made(task))
            player = BranchingEpisodes(env, self._policy, self._deterministic)
            if player.spec.horizon is None:
                raise InvalidValueError("A search needs a horizon. Put a TimeLimit innermost.")
            self.horizon = max(self.horizon, player.spec.horizon)
            stack.enter_context(player.unrecorded())
            player.generators = stack.enter_context(player._running())
            yield player

    def _try(
        self, player: BranchingEpisodes, path: Path, cut: Cut | None = None, keeps: bool = False
    ) -> Trial:
        if self.spent + self.horizon > self._episodes * self.horizon:
            raise _Over
        trial = player.trial(path, cut, self._seed(), keeps)
        self.spent += trial.record.length
        margins = (part.metrics.get("margin", math.inf) for part in trial.record.parts)
        self.least_margin = min(self.least_margin, *margins)
        if not trial.record.satisfied:
            self.failure = trial
            raise _Over
        return trial

    def _safety(self, record: EpisodeRecord) -> float:
        return safety(record.parts[self._round % len(record.parts)])

    def _seed(self) -> int:
        return int(self._rng.integers(SEEDS))

    def _split(self, player: BranchingEpisodes) -> None:
        """Again and again, put a branch of a nearer episode in place of the furthest one."""
        trials = [self._try(player, Path(self._seed(), {})) for _ in range(_POPULATION)]
        levels = np.array([self._safety(trial.record) for trial in trials])
        if levels.min() == levels.max():  # There is no guide yet, so new starts are the best bet.
            return
        waited = repeats = 0
        while waited < _PATIENCE and repeats < _MOST_REPEATS:
            level = levels[furthest := levels.argmax()]
            # Where all are as near, each branches where it got so near.
            beyond = level if levels.min() < level else np.nextafter(level, np.inf)
            parent = trials[self._rng.choice(np.flatnonzero(levels < beyond))]
            child = self._try(player, parent.path, *self._cut(parent, beyond))
            is_same = same(child.last, parent.last) and child.record.parts == parent.record.parts
            reached = self._safety(child.record)
            waited, repeats = (waited + 1) * (reached >= levels.min()), (repeats + 1) * is_same
            if reached <= level and not is_same:
                trials[furthest], levels[furthest] = child, reached

    def _cut(self, parent: Trial, level: float) -> tuple[Cut, bool]:
        """Return where to branch, and whether the later noise stays."""
        if self._rng.random() < 0.5:
            return (lambda _, so_far: self._safety(so_far()) < level), False
        # A poor beginning may leave too little time, and a goal's margin passes no level early.
        at = self._rng.integers(parent.record.length)
        return (lambda step, _: step >= at), True

    def _worst_setting(self) -> dict[str, float]:
        from scipy.optimize import differential_evolution

        # One seed for all settings, so that they differ only by themselves.
        path, spans = Path(self._seed(), {}), self._ranges.values()

        def setting_at(point: Floats) -> dict[str, float]:
            pairs = zip(self._ranges.items(), point.tolist(), strict=True)
            return {k: span[round(x)] if isinstance(span, range) else x for (k, span), x in pairs}

        def safety_at(point: Floats) -> float:
            with self.playing(setting_at(point)) as player:
                return self._safety(self._try(player, path).record)

        bounds = [(0.0, len(x) - 1.0) if isinstance(x, range) else x for x in spans]
        try:
            best = differential_evolution(
                safety_at,
                bounds,  # type: ignore[arg-type]
                maxiter=_GENERATIONS,
                popsize=_SETTINGS_PER_RANGE,
                seed=self._seed(),
                polish=False,
            )
        except RuntimeError as error:  # SciPy puts one in place of a ValueError or a TypeError.
            raise (error.__cause__ or error) from None
        return setting_at(best.x)


def _checked(vary: Ranges | None) -> Ranges:
    if not isinstance(vary, Mapping | None):
        raise InvalidTypeError(
            f"vary must be a dict, such as {{'gust': (0.0, 2.0)}}, not {vary!r}."
        )
    for name, span in (vary or {}).items():
        is_pair = isinstance(span, tuple | list) and len(span) == 2
        is_pair = is_pair and all(isinstance(end, Real) and math.isfinite(end) for end in span)
        if not (len(span) if isinstance(span, range) else is_pair and span[0] <= span[1]):
            raise InvalidValueError(
                f"vary[{name!r}] must be two finite numbers (low, high), or a range that is not "
                f"empty, not {span!r}."
            )
    return vary or {}
