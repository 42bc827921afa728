"""Keeps a test's pod from preempting a job that took the cards after they were counted as free."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import Callable

from ....kube.client import ApiError, Cluster
from ....kube.kinds import POD, Kind, Object
from ....kube.objects import MANAGED_BY, name_of

PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", False)
NAME = "gpufleet-load-test"
ADMISSION_SECONDS, RETRY_DELAY = 10, 0.2


@contextlib.contextmanager
def without_preemption(cluster: Cluster) -> Iterator[Callable[[Object], Object]]:
    """Gives a function that creates a pod. Only a class can forbid preemption, and only admission reads the class."""
    classes = [own for own in cluster.items(PRIORITY_CLASS) if name_of(own) != NAME]
    default = min((own.get("value", 0) for own in classes if own.get("globalDefault")), default=0)
    # Pods from before there was a default class have 0.
    if default <= min([0, *(own.get("value", 0) for own in classes)]):
        yield lambda pod: cluster.create(POD, pod)
        return
    item = PRIORITY_CLASS.new(NAME, metadata={"labels": MANAGED_BY}, value=default, preemptionPolicy="Never")
    cluster.create_if_absent(PRIORITY_CLASS, item)
    deadline = time.monotonic() + ADMISSION_SECONDS

    def create(pod: Object) -> Object:
        while True:
            try:
                return cluster.create(POD, {**pod, "spec": {**pod["spec"], "priorityClassName": NAME}})
            except ApiError as error:
                # Admission learns of a new class a moment late.
                if error.status != 403 or time.monotonic() > deadline:
                    raise
                time.sleep(RETRY_DELAY)

    try:
        yield create
    finally:
        cluster.delete(PRIORITY_CLASS, item)
