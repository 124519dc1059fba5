"""What the benchmarks share. A peer library gets its own virtual environment on first use."""

import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE
from typing import Any

MASA = "MASA-Safe-RL==0.3.6"
_ANSWER = "measured:"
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


def cpu_seconds(work: Callable[..., object], *arguments: object, **keywords: object) -> float:
    began = time.process_time()
    work(*arguments, **keywords)
    return time.process_time() - began


def adjacent(sides: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Time the sides in turn, again and again, so that neighbours meet the machine at one speed."""
    times: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, run in sides.items():
            times[name].append(run())
    return times


def median_ratio(one: Sequence[float], other: Sequence[float]) -> float:
    """Return the median of `one / other` over adjacent runs."""
    return statistics.median(a / b for a, b in zip(one, other, strict=True))


@contextmanager
def served(python: str, script: str | Path, *arguments: object) -> Iterator[Callable[[], float]]:
    """Start a script that calls `serve`. Yield a function that has it take one more measurement."""
    command = [python, script, *map(str, arguments)]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True, bufsize=1) as process:

        def measure() -> float:
            process.stdin.write("\n")
            answers = (line for line in process.stdout if line.startswith(_ANSWER))
            if (answer := next(answers, None)) is None:
                raise subprocess.CalledProcessError(process.wait(), command)
            return float(answer.removeprefix(_ANSWER))

        yield measure


def serve(measure: Callable[[], float]) -> None:
    """Take a measurement each time that `served` asks for one, after one to warm up."""
    measure()
    for _ in sys.stdin:
        print(_ANSWER, measure(), flush=True)
