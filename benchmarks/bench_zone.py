"""Adds eight nodes to zones of growing size. The time for each record must not grow with the zone."""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path

from plugins.module_utils.network.dns.named_conf import ZoneFile
from plugins.module_utils.network.dns.plan import RecordSpec
from plugins.module_utils.network.dns.zone_update import ZoneUpdate
from plugins.module_utils.network.options import Options

SIZES = (25_000, 50_000, 100_000, 200_000)
# A quadratic step would make it 8; caches and the garbage collector account for less than 2.
MOST_GROWTH = 2
NODES = [RecordSpec(f"gpu-{number}.example.com", "A", f"192.0.2.{30 + number}") for number in range(1, 9)]


def zone_of(size: int) -> str:
    top = "$TTL 1h\n@ SOA ns1 admin 1 1h 1h 1w 1h\n  NS ns1\nns1 A 192.0.2.2\n"
    return top + "".join(
        f"host-{n}\tIN\tA\t10.{n >> 16}.{n >> 8 & 255}.{n & 255} ; rack {n % 40}\n" for n in range(size)
    )


def cpu_seconds(size: int) -> float:
    """For the whole edit: backup, diff and named-checkzone before and after included."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder).resolve() / "db"
        path.write_text(zone_of(size))
        started = sum(os.times()[:4])
        result = ZoneUpdate([ZoneFile("example.com", str(path))], [], None, Options(diff=True)).run(NODES)
        if len(result["added"]) != len(NODES) or result["warnings"]:
            sys.exit(f"The edit was not complete: {result['warnings']}")
        return sum(os.times()[:4]) - started


def main() -> None:
    costs = []
    for size in SIZES:
        seconds = cpu_seconds(size)
        costs.append(seconds / size)
        print(f"zone_records, {size:>7,} records: {seconds:5.1f} s of CPU, {costs[-1] * 1e6:.0f} µs a record")
    if costs[-1] > MOST_GROWTH * costs[0]:
        sys.exit(f"The cost of a record grew {costs[-1] / costs[0]:.1f} times; the target is at most {MOST_GROWTH}.")


if __name__ == "__main__":
    main()
