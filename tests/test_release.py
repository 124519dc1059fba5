"""Programs written for the last release keep running."""

import pytest

from tests.support import ROOT, python

EXAMPLES = sorted((ROOT / "tests" / "data" / "release_examples").glob("*.txt"))


def test_there_are_examples_to_run():
    assert {"readme", "wrapper_stack"} <= {path.stem for path in EXAMPLES}


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_of_the_released_manual_runs(path, tmp_path):
    done = python(path, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
