import os
import stat

import pytest

from masa_like._files import atomic_path


def save(path, text="new"):
    with atomic_path(path) as scratch:
        scratch.write_text(text)


@pytest.mark.parametrize("exists", [True, False])
def test_a_save_goes_through_symlinks(tmp_path, exists):
    real, link, outer = tmp_path / "runs" / "real.json", tmp_path / "link", tmp_path / "outer"
    if exists:
        save(real, "old")
    link.symlink_to("runs/real.json")
    outer.symlink_to(link)
    save(outer)
    assert (link.is_symlink(), outer.is_symlink(), real.read_text()) == (True, True, "new")
    assert list(real.parent.iterdir()) == [real]


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444, 0o755])
def test_a_file_keeps_its_mode_and_is_private_on_the_way(tmp_path, mode):
    path = tmp_path / "report.json"
    path.touch()
    path.chmod(mode)
    with atomic_path(path) as scratch:
        scratch.write_text("new")
        assert not scratch.stat().st_mode & 0o077
    assert (stat.S_IMODE(path.stat().st_mode), path.read_text()) == (mode, "new")


def test_a_new_file_is_like_any_other_even_with_the_longest_name(tmp_path):
    plain, saved = tmp_path / "plain", tmp_path / ("x" * 250 + ".json")
    plain.touch()
    save(saved)
    assert saved.stat().st_mode == plain.stat().st_mode


def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(ValueError, match="a pipe or a device"), atomic_path(pipe):
        pass
    assert pipe.is_fifo()


def test_a_failure_leaves_what_was_there(tmp_path):
    save(path := tmp_path / "report.json", "old")
    with pytest.raises(TypeError):
        save(path, None)
    with pytest.raises(ValueError, match="is a folder"):
        save(tmp_path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
