"""Stands in for systemctl inside a sandbox, so that the roles' default service commands work there."""

from __future__ import annotations

import sys
import time
from pathlib import Path

from lab.sandbox import Sandbox

INACTIVE, NO_SUCH_UNIT = 3, 5


def main(folder: str, *arguments: str) -> int:
    sandbox = Sandbox(Path(folder))
    verb, unit = [argument for argument in arguments if not argument.startswith("-")]
    service = unit.removesuffix(".service")
    if not (sandbox.folder / "services" / f"{service}.json").exists():
        print(f"Unit {service}.service not found.", file=sys.stderr)
        return NO_SUCH_UNIT
    if verb == "restart":
        sandbox.restart(service)
        time.sleep(0.5)  # long enough for a server to refuse its configuration
    elif verb != "is-active":
        print(f"Unknown command verb {verb}.", file=sys.stderr)
        return 1
    return 0 if sandbox.pid(service) else INACTIVE


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
