"""Keywords as JSON can hold them, with what they leave out."""

import math
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from masa_like._checks import parameters
from masa_like._imports import REFERENCE, reference_to
from masa_like.constraints import Constraint
from masa_like.constraints.cost_when import CostWhen
from masa_like.labels import LabelCost
from masa_like.reports.text import redacted


class Description:
    """Some keywords as plain data. A function is its "module:name".

    Args:
        keywords: The keywords.
        supplied: The cost function that the registry supplies, and so can be left out.

    Attributes:
        whole: The keywords. What is not data is only named, as in "<lambda>".
        data: The same without the secrets in `env_kwargs`, to be saved or shown.
        opaque: By keyword, the values that are not data.
        modules: By keyword, the modules of the functions that it names.
    """

    def __init__(self, keywords: Mapping[str, object], supplied: object = None) -> None:
        self._supplied = supplied
        self.opaque: dict[str, list[object]] = {}
        self.modules: dict[str, set[str]] = {}
        self.whole = {key: self._plain(value, key) for key, value in keywords.items()}
        self.data = dict(self.whole)
        if "env_kwargs" in self.data:
            self.data["env_kwargs"] = redacted(self.data["env_kwargs"])

    @property
    def not_data(self) -> list[str]:
        """The keywords that another program could not make again from `data`."""
        local = (key for key, value in self.data.items() if "'__main__:" in repr(value))
        return sorted({*self.opaque, *local})

    def code(self) -> dict[str, str | None]:
        """Return, for each keyword that has code, a hash of its source files, or else None."""
        hashes = {key: _source_hash(own) for key, own in self.modules.items() if own}
        return hashes | dict.fromkeys(self.opaque)

    def note_code(self, key: str, function: object) -> None:
        """Count the source of a function, or of a "module:name", as a part of a keyword."""
        is_text = isinstance(function, str)
        module = str(function if is_text else getattr(function, "__module__", "")).partition(":")[0]
        if module.partition(".")[0] not in ("masa_like", "gymnasium", ""):
            self.modules.setdefault(key, set()).add(module)

    def _plain(self, value: object, key: str) -> Any:
        # An environment would get a "module:name" as that text.
        takes_functions = key != "env_kwargs"
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if isinstance(value, str) and takes_functions and REFERENCE.fullmatch(value):
            self.note_code(key, value)
        if isinstance(value, str | int | None) or (type(value) is float and math.isfinite(value)):
            return value
        if isinstance(value, Constraint) and value._origin is not None:
            value = self._options_of(value, value._origin.factory, value._origin.options, key)
        if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
            return {name: self._plain(each, key) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return [self._plain(each, key) for each in value]
        if takes_functions and type(value) is LabelCost:
            return sorted(value.labels)
        if takes_functions and (reference := reference_to(value)) is not None:
            return self._plain(reference, key)
        self.opaque.setdefault(key, []).append(value)
        return f"<{getattr(value, '__name__', type(value).__name__).strip('<>')}>"

    def _options_of(
        self,
        part: Constraint,
        factory: Callable[..., object],
        given: Mapping[str, object],
        key: str,
    ) -> dict[str, object]:
        """Defaults are written out, so that the data keeps its meaning if one of them changes."""
        self.note_code(key, factory)
        declared = parameters(factory) or ()
        defaults = {x.name: x.default for x in declared if isinstance(x.default, str | int | float)}
        options = {"type": part.type, **defaults, **given}
        if isinstance(cost_fn := options.get("cost_fn"), CostWhen):
            options |= {"cost_fn": None, "cost_when": cost_fn.formula}
        elif cost_fn is self._supplied and type(cost_fn) is not LabelCost:
            options["cost_fn"] = None
        if part._known_labels is not None:
            options["known_labels"] = sorted(part._known_labels)
        options["agents"] = part._agents
        return {name: value for name, value in options.items() if value is not None}


def _source_hash(modules: Iterable[str]) -> str | None:
    digest = sha256()
    for module in sorted(modules):
        file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
        if not file.is_file():  # As in a notebook.
            return None
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]
