"""Running foil-edge as a user would."""

import json
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

# A process inherits its parent's peak memory, so a small one stands in between.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000)
"""


def foil(*arguments: object) -> list[dict]:
    command = [sys.executable, "-m", "foil_edge", *map(str, arguments), "--json"]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return list(map(json.loads, output.splitlines()))


def cost(
    arguments: Sequence[object], folder: Path | None = None, env: Mapping[str, str] | None = None
) -> tuple[float, float, float]:
    """Of a new Python: wall seconds, CPU seconds, and the peak MB of its largest process."""
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    began = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    cpu_s, peak_mb = map(float, done.stdout.split())
    return time.perf_counter() - began, cpu_s, peak_mb
