"""Runs the named stand-ins, a thread each, inside a sandbox."""

from __future__ import annotations

import importlib
import sys
import threading
from pathlib import Path

from lab.openshift import OpenShift
from lab.sandbox import Sandbox, wait_until
from lab.standins.base import StandIn, View


def _class_in(name: str) -> type[StandIn]:
    module = importlib.import_module(f"lab.standins.{name}")
    return next(kind for kind in StandIn.__subclasses__() if kind.__module__ == module.__name__)


def main(folder: str, *names: str) -> None:
    cluster = OpenShift(Sandbox(Path(folder)))
    view = View(cluster.api)
    standins = [_class_in(name)(cluster, view) for name in names]
    wait_until(lambda: all(view.has(kind) for standin in standins for kind in standin.kinds), "the first lists")
    for standin in standins:
        standin.prepare()
    threads = [threading.Thread(target=standin.run) for standin in standins]
    for thread in threads:
        thread.start()
    (cluster.sandbox.folder / "standins.ready").touch()
    # Threads that only outlive the main one may start no others.
    for thread in threads:
        thread.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
