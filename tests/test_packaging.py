"""The installed package runs the demo away from the checkout."""

import shutil
import subprocess

import pytest

from tests.support import ROOT, pip, python


def wheel(folder):
    pip("wheel", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    # A repository of its own, so that uncommitted changes are tested too.
    shutil.copytree(ROOT / "masa_like", folder / "masa_like")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Snapshot"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_runs_the_demo(source, tmp_path):
    site = tmp_path / "site"
    pip("install", "--target", site, source(tmp_path / "source"))
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"bin", "masa_like"}
    assert (site / "masa_like" / "py.typed").exists()
    where = python("-c", "import masa_like; print(masa_like.__file__)", path=[site], cwd=tmp_path)
    assert where.stdout.startswith(str(site))
    script = site / "bin" / "masa-like"
    demo = python(script, "run", "colour_grid_world", "--video", path=[site], cwd=tmp_path)
    assert demo.returncode == 0, demo.stderr
    (video,) = tmp_path.glob("videos/*.mp4")
    assert video.name in demo.stdout
    assert "verdict" in demo.stdout
