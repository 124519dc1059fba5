"""What every command checks of its options before it does any work."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from masa_like._checks import one_of
from masa_like._files import writable
from masa_like.cli._config import read_file
from masa_like.errors import InvalidValueError


def with_suffix(suffixes: Callable[[], Collection[str]]) -> Callable[..., object]:
    """Return an option's callback. The suffixes are a function, so that their module loads late."""

    def check(given: list[Path] | Path | None) -> object:
        for path in _texts(given):
            one_of(f"file type of {path}:", Path(path).suffix.lower(), suffixes())
        return given

    return check


def check_outputs(options: Mapping[str, object]) -> None:
    """Refuse an option named save... whose file cannot be written, or is one of the inputs."""
    outputs = list(_texts([x for name, x in options.items() if name.startswith("save")]))
    if not outputs:
        return
    from masa_like.reports import runs

    given = [x for name, x in options.items() if not name.startswith("save")]
    for config in _texts(options.get("config")):
        given.append(read_file(Path(config)).get("env_kwargs"))
    for folder in filter(os.path.isdir, _texts(options.get("policy"))):
        given.append(runs.Settings.load(runs.seed_folders(Path(folder))[0]).task)
    # A path may follow a key, as in layout_file=map.csv.
    inputs = [x for text in _texts(given) for x in (text, text.partition("=")[2].strip('"'))]
    inputs = ["/dev/stdin" if text == "-" else os.path.expanduser(text) for text in inputs]
    of_a_run = (runs.SETTINGS, runs.CURVE, runs.REPORT, runs.MULTIPLIERS)
    for output in outputs:
        if not (target := writable(output)).exists():
            continue
        if any(os.path.exists(each) and target.samefile(each) for each in inputs):
            raise InvalidValueError(f"{output} is an input of this command. Save to another file.")
        if target.name in of_a_run and runs.is_seed_folder(target.parent):
            raise InvalidValueError(f"{output} is a part of a run folder. Save to another file.")


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str | Path):
        yield str(value)
    elif isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(each)
