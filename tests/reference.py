"""Readers of the reference values in tests/data."""

import gzip
import json
from pathlib import Path

from masa_like import TabularMDP

DATA = Path(__file__).parent / "data"


def cases(name):
    return [json.loads(line) for line in (DATA / f"{name}.jsonl").read_text().splitlines()]


def model_file(name):
    return json.loads(gzip.decompress((DATA / "models" / f"{name}.json.gz").read_bytes()))


def reference_model(name):
    stored = model_file(name)
    return TabularMDP.from_transitions(stored.pop("transitions"), **stored)
