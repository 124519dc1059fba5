"""Runs a peer library in a virtual environment of its own, made on first use."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

MASA = "MASA-Safe-RL==0.3.6"
_HOME = Path(__file__).parent / ".peers"


def peer_python(requirement: str) -> str:
    """Return the interpreter of an environment that has `requirement` installed."""
    home = _HOME / requirement.partition("=")[0].lower()
    python, ready = home / "bin" / "python", home / "ready"
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", requirement], check=True)
        ready.touch()
    return str(python)


def run_json(python: str, script: str | Path, *arguments: object) -> Any:
    """Run a script in a fresh process, and return the JSON on its last line of output."""
    done = subprocess.run([python, script, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{script} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])
