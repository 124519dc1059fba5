"""`Task`: the one description of what is to be kept safe, and how."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import gymnasium as gym
from gymnasium.vector import AutoresetMode

from masa_like._checks import flag, function, if_given, keywords, merged, whole_number
from masa_like._files import StrPath
from masa_like._gym import Env, VectorEnv
from masa_like._imports import load_reference
from masa_like.constraints import Constraint
from masa_like.core.array_env import StateLabels
from masa_like.core.judge import Judge
from masa_like.core.label_names import needs_label_fn
from masa_like.core.seen_labels import SeenLabels
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.factory.assembly import Parts, Wrapper, assemble, judged_vector
from masa_like.factory.base_env import EnvChoice, Instance, entry_for
from masa_like.plugins import load_plugins
from masa_like.plugins.choice import choose_constraint, read_constraint, read_options, with_options
from masa_like.plugins.entries import ConstraintChoice, LazyByAgent, resolve

if TYPE_CHECKING:
    from masa_like.factory.as_data import Description
    from masa_like.shields import ActionFilter

ShieldChoice: TypeAlias = "float | bool | str | ActionFilter | None"
Keywords = dict[str, Any]
_OF_A_VECTOR = ("num_envs", "mode", "autoreset_mode", "context")


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Task(Parts):
    """The arguments of `make_env`, checked and completed from the registry. It never changes.

    Whatever takes an environment or its name also takes a task. Tasks are equal if they are equal
    as data, however their arguments were spelt. `make_env` describes those.

    Attributes:
        name: The registered name or Gymnasium id, or else the environment or function given.
        constraint: The constraint, or a mapping of several by name.
        horizon: The step limit, or None where only the made environment knows it.
        label_fn: The caller's own, or None for the environment's.
        signals: The registry's and the caller's.
        env_kwargs: As given, like `shield`, `shield_kwargs` and `wrappers`.

    Examples:
        >>> task = Task("media_streaming", "cmdp", budget=1)
        >>> task.to_dict()["constraint"], task.horizon
        ({'type': 'cmdp', 'cost_fn': ['empty'], 'budget': 1}, 40)
        >>> task.make().get_wrapper_attr("task") == task == Task.from_dict(task.to_dict())
        True
        >>> print(task.replace(budget=3).constraint.bound)
        expected cost <= 3
    """

    name: EnvChoice = field(kw_only=True)
    _given: Keywords = field(kw_only=True)

    def __init__(
        self,
        name: "EnvChoice | Task",
        constraint: ConstraintChoice | None = None,
        horizon: int | None = None,
        *,
        label_fn: LazyByAgent | None = None,
        cost_fn: LazyByAgent | list[str] | None = None,
        signals: Mapping[str, Callable[..., object] | str] | None = None,
        env_kwargs: Mapping[str, object] | None = None,
        constraint_kwargs: Mapping[str, object] | None = None,
        shield: ShieldChoice = None,
        shield_kwargs: Mapping[str, object] | None = None,
        wrappers: Iterable[Callable[[Env], Env] | str] = (),
        record_video: bool = False,
        record_video_episode_trigger: Callable[[int], bool] | None = None,
        video_folder: StrPath = "videos",
        video_kwargs: Mapping[str, object] | None = None,
        **constraint_options: object,
    ) -> None:
        if isinstance(wrappers, str) or not isinstance(wrappers, Iterable):
            raise InvalidTypeError(f"wrappers must be a list, such as [{wrappers!r}].")
        options = merged(
            constraint_options | if_given(cost_fn=cost_fn), "constraint_kwargs", constraint_kwargs
        )
        given = if_given(
            constraint=read_constraint(constraint),  # A copy: the caller may change a dict.
            horizon=horizon,
            label_fn=label_fn,
            signals=signals,
            env_kwargs=env_kwargs,
            shield=shield,
            shield_kwargs=shield_kwargs,
            wrappers=tuple(wrappers) or None,
            record_video=flag("record_video", record_video) or None,
            record_video_episode_trigger=record_video_episode_trigger,
            video_folder=None if video_folder == "videos" else video_folder,
            video_kwargs=video_kwargs,
        )
        # The constraint's options stay apart, as they belong to its kind.
        given["constraint_kwargs"] = read_options(options)
        given = _changed(name, given) if isinstance(name, Task) else given | {"name": name}
        vars(self).update(_resolved(given))

    @property
    def constraint(self) -> Constraint | Mapping[str, Constraint]:
        return self.constraints.given

    def make(self) -> Any:
        """Return a new environment: what `make_env` does, or for a game `make_marl_env`."""
        return assemble(self)

    def make_vec(
        self,
        num_envs: int | None = None,
        *,
        mode: str = "auto",
        autoreset_mode: AutoresetMode | str | None = None,
        context: str | None = None,
    ) -> VectorEnv:
        """Return a Gymnasium `VectorEnv` of so many copies. `make_vec_env` has the keywords."""
        from masa_like.vector.choice import autoreset_of, vector_of

        made = self.name
        if isinstance(made, gym.vector.VectorEnv):
            if (num_envs or made.num_envs, mode, context) != (made.num_envs, "auto", None):
                raise InvalidTypeError("The vector is made: leave out num_envs, mode and context.")
            envs = judged_vector(self, made, autoreset_of(made, autoreset_mode))
        else:
            how = num_envs, mode, autoreset_mode or AutoresetMode.NEXT_STEP, context
            envs = vector_of(self._make_copy, self.wrappers, self._is_made, *how)
        envs.unwrapped._own_task = self  # type: ignore[attr-defined]
        return envs

    def judge(self) -> Judge:
        """Return a `Judge` of this task's rules, for states that come from elsewhere."""
        label_fn: Any = self.label_fn or self.entry.label_fn
        if label_fn is None and needs_label_fn(self.constraints, self.signals):
            with closing(assemble(self, several=False)) as env:  # Its model has the labels.
                label_fn = env.get_wrapper_attr("label_fn")
                if isinstance(label_fn, StateLabels):
                    label_fn = SeenLabels(env.unwrapped, label_fn)
        return Judge(self.constraint, self.horizon, label_fn=label_fn, signals=self.signals)

    def replace(self, **changes: object) -> Self:
        """Return the task with other values for some of `make_env`'s keywords.

        An option such as `budget` goes to the one constraint that has it. A new `constraint` does
        not keep the options of the old one.
        """
        own = {name: changes.pop(name) for name in keywords(Task) if name in changes}
        changes |= if_given(cost_fn=own.pop("cost_fn", None))
        own["constraint_kwargs"] = merged(
            changes, "constraint_kwargs", own.get("constraint_kwargs")
        )
        return type(self)(**if_given(**_changed(self, own)))

    def to_dict(self) -> Keywords:
        """Return the keywords of `make_env` as plain data, with each function as "module:name".

        Raises:
            InvalidValueError: If it holds a lambda, an environment or another object.
        """
        description = self.describe()
        for key, values in description.opaque.items():
            raise InvalidValueError(
                f"The task's {key} holds {values[0]!r}, which is not data. Define it at the top "
                'of a module, and give it as it is or as "module:name".'
            )
        return description.whole

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Return the task that `to_dict` described. This imports the modules that it names."""
        if not isinstance(data, Mapping) or "name" not in data:
            raise InvalidTypeError(f"A task is a dict with at least a 'name', not {data!r}.")
        return cls(**data)

    def describe(self) -> "Description":
        """Return the task as reports and run folders store it."""
        from masa_like.factory.as_data import Description

        entry, given = self.entry, self._given
        is_usual = "constraint" not in given and self.constraint == entry.constraint
        is_opaque = any(part._origin is None for part in self.constraints.parts)
        of_video = (key for key in keywords(Task) if "video" in key and self.video is not None)
        parts = if_given(
            name=self.name,
            constraint=None if is_usual and is_opaque else self.constraint,
            horizon=self.horizon,
            label_fn=self.label_fn,
            signals=given.get("signals") or None,
            env_kwargs=self.env_kwargs or None,
            shield=self.shield,
            shield_kwargs=self.shield_kwargs or None,
            wrappers=self.wrappers or None,
            **{key: given.get(key) for key in of_video},
        )
        description = Description(parts, entry.cost_fn and resolve("cost_fn", entry.cost_fn))
        if isinstance(self.name, str):
            for supplied in (
                entry.factory,
                entry.label_fn,
                entry.cost_fn,
                *filter(callable, entry.signals.values()),
            ):
                description.note_code("name", supplied)
        return description

    @cached_property
    def pickles(self) -> bool:
        """Whether plain pickle can carry it along with a stack."""
        try:
            return not self.describe().opaque and bool(pickle.dumps(self))
        except (pickle.PicklingError, AttributeError, TypeError):
            return False

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Task):
            return NotImplemented
        one, two = self.describe(), other.describe()
        held = [[id(x) for own in each.opaque.values() for x in own] for each in (one, two)]
        return one.whole == two.whole and held[0] == held[1]

    def __hash__(self) -> int:
        return hash((self.entry.name, self.horizon))

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self

    def __repr__(self) -> str:
        return f"Task({', '.join(f'{k}={v!r}' for k, v in self.describe().data.items())})"

    @property
    def _is_made(self) -> bool:
        return isinstance(self.entry.factory, Instance)

    def _make_copy(self, copy: int, wrappers: Iterable[Wrapper]) -> Env:
        # Each copy numbers its own episodes, so their videos would replace each other.
        env: Env = assemble(self, False, wrappers, f"-env-{copy}")
        return env


@contextmanager
def made(env: Any) -> Iterator[Any]:
    """Yield an environment as it is, or a new one of a task, which is closed afterwards."""
    if not isinstance(env, Task):
        yield env
    elif env._is_made:  # It is the caller's to close.
        yield env.make_vec() if isinstance(env.name, gym.vector.VectorEnv) else env.make()
    else:
        with closing(env.make()) as new:
            yield new


def _changed(task: Task, changes: Keywords) -> Keywords:
    """Return the arguments that made a task, with these in place of some."""
    given: Keywords = {**task._given, **changes}
    if "constraint" not in changes:
        given["constraint"], given["constraint_kwargs"] = with_options(
            task._given.get("constraint"),
            task._given["constraint_kwargs"],
            changes["constraint_kwargs"],
            task.constraints,
        )
    if "shield" in changes and (changes["shield"] is None or changes["shield"] is False):
        given["shield_kwargs"] = changes.get("shield_kwargs")
    return if_given(**given)


def _resolved(given: Keywords) -> dict[str, object]:
    """Return the fields of a task, from the arguments that were not left out."""
    load_plugins()
    entry, options = entry_for(given["name"]), given["constraint_kwargs"]
    for name in options.keys() & {"layout", "layout_file", "render_mode", "slip_prob"}:
        raise InvalidTypeError(f"Pass {name} in env_kwargs={{{name!r}: ...}}.")
    tables = {
        key: _FrozenDict(merged({}, key, given.get(key)))
        for key in ("signals", "env_kwargs", "shield_kwargs")
    }
    if (shield := given.get("shield")) is False:
        shield = None
    if tables["shield_kwargs"] and shield is None:
        raise InvalidTypeError("shield_kwargs would have no effect without shield=.")
    label_fn = resolve("label_fn", given["label_fn"]) if "label_fn" in given else None
    is_supplied = label_fn and entry.label_fn and label_fn is resolve("label_fn", entry.label_fn)
    suggested = [*keywords(Task), *_OF_A_VECTOR]
    return {
        "_given": given | {key: table for key, table in tables.items() if table},
        "name": entry.name if isinstance(given["name"], str) else given["name"],
        "entry": entry,
        "horizon": whole_number("horizon", given["horizon"])
        if "horizon" in given
        else entry.horizon,
        "constraints": choose_constraint(given.get("constraint"), options, entry, suggested),
        "label_fn": None if is_supplied else label_fn,
        "shield": load_reference(shield) if isinstance(shield, str) and ":" in shield else shield,
        "wrappers": tuple(function("Each of wrappers", each) for each in given.get("wrappers", ())),
        "video": _video_keywords(given) if given.get("record_video") else None,
        **tables,
        "signals": _FrozenDict({**entry.signals, **tables["signals"]}),
    }


def _video_keywords(given: Keywords) -> Mapping[str, object]:
    trigger = given.get("record_video_episode_trigger")
    direct = if_given(episode_trigger=trigger, video_folder=given.get("video_folder"))
    settings = {"video_folder": "videos"} | merged(
        direct, "video_kwargs", given.get("video_kwargs")
    )
    for key in ("episode_trigger", "step_trigger"):
        if isinstance(settings.get(key), str):
            settings[key] = function(key, settings[key])
    return _FrozenDict(settings)


class _FrozenDict(Mapping[str, Any]):
    """A dict that cannot change. Python's own view of one does not pickle."""

    def __init__(self, items: Keywords) -> None:
        self._items = items

    def __getitem__(self, key: str) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)
