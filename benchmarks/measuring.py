"""What the benchmarks share."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from lab.ansible_env import ansible_environment

HERE = Path(__file__).parent


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def playbook_seconds(playbook: str | Path, inventory: Path, kubeconfig: Path, changes: bool = True) -> float:
    """With Ansible's defaults, but for pipelining."""
    started = time.perf_counter()
    done = subprocess.run(
        ["ansible-playbook", "-i", str(inventory), str(playbook)],
        env=ansible_environment(kubeconfig),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode or not (changes or "changed: [" not in done.stdout):
        sys.exit(f"{playbook} did not do what was to be measured:\n{done.stdout[-5000:]}{done.stderr[-2000:]}")
    return time.perf_counter() - started


def within(work: str, ours: float, baseline: float, most: float, unit: str = "s") -> bool:
    ratio = ours / baseline
    verdict = "met" if ratio <= most else "MISSED"
    print(
        f"{work}: {ours:.2f} {unit} beside {baseline:.2f} {unit}, ratio {ratio:.2f}, at most {most}: {verdict}",
        flush=True,
    )
    return ratio <= most


def finish(met: Iterable[bool]) -> None:
    sys.exit(0 if all(list(met)) else "A target was missed.")
