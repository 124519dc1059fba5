"""Logs are read and judged in bulk where that is safe. The row-by-row way is the reference."""

import io

import numpy as np
import pytest

from masa_like import evaluate_traces
from masa_like.errors import FileFormatError
from masa_like.evaluation._logs.files import blocks


class Trickle(io.BytesIO):
    def read1(self, size=-1):
        return super().read1(40)


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_plain_lines_among_others_keep_their_cells_and_numbers(separator, end):
    rng, text, expected = np.random.default_rng(0), f"step{separator}note{end}", []
    odd = {'"a\nb"': "a\nb", " c": "c", "d e": "d e", "": "", "é": "é", '"f"': "f"}
    for step in range(300):
        cell = rng.choice([*odd]) if rng.random() < 0.1 else f"x{step}"
        text += end * (rng.random() < 0.05) + f"{step}{separator}{cell}{end}"
        expected.append((text.count("\n"), str(step), odd.get(cell, cell)))
    stream, found = Trickle(f"{text}1{separator}2{separator}3{end}".encode()), []
    tables = blocks(stream, "log", ".csv", {"step", "note"})
    while len(found) < len(expected):
        table = next(tables)
        found += zip(table.numbers, table.raw("step"), table.raw("note"), strict=True)
    with pytest.raises(FileFormatError, match=f"row {expected[-1][0] + 1}: There are 3 cells"):
        next(tables)
    assert found == expected


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("ltl_safety", {"formula": "G(x > 0.9 -> F[1:3] x < 0.5)"}),
        ("ltl_safety", {"formula": "G(x > 0.9 -> X[40] x < 0.95)", "on_termination": "violate"}),
        ("cmdp", {"cost_when": "x > 0.9", "budget": 4}),
        ("prob", {"cost_when": "x > 0.9", "alpha": 0.1}),
    ],
)
def test_rows_that_change_nothing_are_judged_like_any_other(kind, options):
    rows = np.arange(1200)
    log = {"episode": rows // 60, "x": np.random.default_rng(0).random(400).repeat(3)}
    log["terminated"] = rows % 120 == 59
    quick = evaluate_traces(log, kind, **options).per_episode
    # A signal that is a function has every row entered.
    log["y"] = log.pop("x")
    slow = evaluate_traces(log, kind, signals={"x": lambda obs: obs["y"]}, **options).per_episode
    assert len(set(quick["first_failure"])) > 1
    np.testing.assert_equal(dict(quick), dict(slow))
