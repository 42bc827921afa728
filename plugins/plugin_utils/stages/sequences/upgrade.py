"""The steps of upgrade.yml."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ..records import PREFLIGHT, RUN
from ..run import Run
from ..step import Step
from .checks import FIND_UNLESS_NAMED
from .shared import (
    CLUSTER,
    PAUSES,
    RESOLVE,
)


def _upgrades(vendor: str, run: Run) -> bool:
    """A version for one vendor leaves the other alone. Without either operator, NVIDIA's step says what is missing."""
    versions = ("operator_version", "operator_driver_version", "operator_driver_classes")
    named = [own for own in ("nvidia", "amd") if run.is_given(*(f"{own}_{name}" for name in versions))]
    packages = run.latest("packages", ())
    installed = [
        own for own, name in (("nvidia", "gpu-operator-certified"), ("amd", "amd-gpu-operator")) if name in packages
    ]
    return not run.description.steps[PREFLIGHT] or vendor in (named or installed or ["nvidia"])


UPGRADE = (
    PAUSES,
    CLUSTER,
    FIND_UNLESS_NAMED,
    Step("preflight", "operators", (PREFLIGHT,), is_cluster_wide=True),
    replace(RESOLVE, once=True, needed_by=("nvidia_operator", "amd_operator")),
    *(
        Step(
            f"{vendor}_operator",
            "upgrade_operator",
            applies=partial(_upgrades, vendor),
            vendor=vendor,
            keys=("name", "model"),
            is_cluster_wide=True,
        )
        for vendor in ("nvidia", "amd")
    ),
    Step(
        "smoke_test",
        "upgraded",
        (RUN,),
        goal="again",
        inputs=("recipes", "upgraded"),
        real_only=True,
        is_cluster_wide=True,
    ),
)
