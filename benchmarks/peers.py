"""What the benchmarks share. A peer library gets its own virtual environment on first use."""

import json
import re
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
    if done.returncode > 0:
        sys.stderr.write(done.stderr)
    done.check_returncode()
    return json.loads(done.stdout.splitlines()[-1])


def peak_mib(pid: int | str = "self") -> float:
    """Return a process's peak resident memory, on Linux. getrusage would count its parent's too."""
    found = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[0]) / 1024 if found else 0.0


def met(reached: bool) -> str:
    """Return the word with which every benchmark judges a target."""
    return "met" if reached else "MISSED"
