"""`--config`: a task, and the options of commands, in a TOML file."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
from typer import Context, Option
from typer.core import TyperCommand

from masa_like._checks import did_you_mean, keywords, merged
from masa_like.errors import FileFormatError, InvalidTypeError, UnknownNameError
from masa_like.factory import make_env
from masa_like.factory.base_env import entry_for
from masa_like.plugins.choice import is_constraint_data
from masa_like.plugins.entries import resolve
from masa_like.plugins.helpers import load_plugins
from masa_like.plugins.registry import CONSTRAINTS

# Keywords of `make_env` that commands set themselves.
_NOT_OF_A_TASK = ("record_video", "record_video_episode_trigger", "video_folder", "video_kwargs")
_TASK_KEYS = frozenset(keywords(make_env)) - {*_NOT_OF_A_TASK, "cost_fn"}

# A flag overrides one key of these, so they cannot be an option's default.
_TABLES = ("learner", "method_option")
# These flags give one entry of a table, and the file has the table.
_ENTRIES = ("config", "cost_label", "env_kwarg", "option", "shield_kwarg", "signal")
# By table, the keys of the file that it may have for a meaning of its own.
_ALSO_OF = {
    "learner": {"policy"},
    "method_option": set(),
    "shield_kwargs": set(),
    "signals": {"alpha", "budget", "confidence", "dt", "horizon"},
    "env_kwargs": {"agents", "dt", "horizon", "name", "obs_type", "policy", "wrappers"},
}


def read_table(path: Path | None, key: str) -> dict[str, object]:
    return {} if path is None else merged({}, f"{key} in {path}", read_file(path).get(key))


def read_task(path: Path | None, name: str | None) -> tuple[dict[str, object], dict[str, object]]:
    """Return a file's keywords of `make_env`, and apart from them its constraint's options."""
    stored = {} if path is None else read_file(path)
    if path is not None:
        _refuse_misplaced(path, stored, name)
    for key in ("wrappers", "known_labels"):
        if isinstance(stored.get(key), str):
            stored[key] = [stored[key]]
    task = {key: value for key, value in stored.items() if key in _TASK_KEYS}
    options = {key: value for key, value in stored.items() if key in _option_names()}
    options = merged(options, "constraint_kwargs", task.pop("constraint_kwargs", None))
    if is_constraint_data(task.get("constraint")):
        options = merged(options, "the constraint", task["constraint"])
        task["constraint"] = options.pop("type")
    return task, options


def read_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise FileFormatError(f"{path} is not TOML in UTF-8: {error}") from error


def _refuse_misplaced(path: Path, stored: Mapping[str, object], name: str | None) -> None:
    """A line below a [heading] is of that table, where a rule could be dropped without a word."""
    headed = re.findall(r"""^\s*\[[\s"']*(\w+)""", path.read_text("utf-8-sig"), re.MULTILINE)
    rules = {*_TASK_KEYS, *_option_names(), "confidence", "episodes", "policy"}
    for table in _ALSO_OF.keys() & headed:
        for key in rules.intersection(_keys_in(stored.get(table))) - _ALSO_OF[table]:
            if table != "env_kwargs" or not any(_takes(x, key) for x in (name, stored.get("name"))):
                raise FileFormatError(
                    f"{path} has {key} below [{table}], which makes it a key of that table. Move "
                    f"it above the first table. If it is meant, write {table} = {{...}} instead."
                )


def _keys_in(table: object) -> Iterator[str]:
    for key, value in table.items() if isinstance(table, dict) else ():
        yield from (key, *_keys_in(value))


def _takes(name: object, key: str) -> bool:
    """Return whether an environment declares a keyword."""
    with suppress(UnknownNameError):  # It may be a log's name.
        entry = entry_for(str(name))
        factory = gym.spec(entry.name).entry_point if entry.provider == "gymnasium" else None
        return key in keywords(resolve("factory", factory or entry.factory))
    return False


def _option_names() -> set[str]:
    load_plugins()
    factories = (resolve("factory", kind.factory) for kind in CONSTRAINTS)
    return {"agents", "cost_when", "dt", "known_labels"}.union(*map(keywords, factories))


def _set_defaults(context: Context, path: Path | None) -> Path | None:
    """Make the file's other keys the defaults of options. One file may serve every command."""
    if path is None:
        return None
    commands: Mapping[str, TyperCommand] = vars(context.find_root().command)["commands"]
    flags = {_key_of(each.opts) for command in commands.values() for each in command.params}
    of_task = _TASK_KEYS | _option_names()
    known = (flags | of_task).difference(_ENTRIES)
    stored = read_file(path)
    for key in stored.keys() - known:
        raise UnknownNameError(f"{path} has the unknown key {key!r}.{did_you_mean(key, known)}")
    context.default_map = {
        str(each.name): _as_typed(f"{key} in {path}", stored[key], each.multiple)
        for each in context.command.params
        if (key := _key_of(each.opts)) in stored.keys() - {*of_task, *_TABLES}
    }
    return path


def _key_of(flags: list[str]) -> str:
    return flags[0].removeprefix("--").replace("-", "_")


def _as_typed(what: str, value: object, multiple: bool) -> str | list[str]:
    """Give a value as the text of its flag, so that it is checked as that is."""
    items = value if isinstance(value, list) else [value]
    takes_several = multiple or what.startswith("seeds ")
    if any(isinstance(x, list | dict) for x in (items if takes_several else [value])):
        kind = "a value or a list of values" if takes_several else "a single value"
        raise InvalidTypeError(f"{what} must be {kind}, not {value!r}.")
    texts = [str(x).removesuffix(".0") if isinstance(x, float) else str(x) for x in items]
    return texts if multiple else ",".join(texts)


ConfigFile = Annotated[
    Path | None,
    Option(
        is_eager=True,
        callback=_set_defaults,
        metavar="FILE.toml",
        help="A task and options in a file. Flags override it.",
    ),
]
