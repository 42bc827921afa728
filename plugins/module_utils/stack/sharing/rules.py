"""What a way of sharing means for one node: its labels, the plugin's settings and the resources that result."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...errors import GpuFleetError
from ...gpu.models import Model
from ...gpu.node_labels import WHOLE_GPU
from ...kube.kinds import Object
from ..nvidia.driver_rules import LAST_BRANCH
from .mig_profiles import BALANCED, layout_of

MODES = ("none", "time-slicing", "mps", "mig")
MAX_TIME_SLICES, MAX_MPS_CLIENTS, MAX_MPS_CLIENTS_BEFORE_TURING = 1024, 48, 16


@dataclass(frozen=True)
class Sharing:
    mode: str
    replicas: int = 1
    profile: str = ""

    @classmethod
    def read(cls, typed: Mapping[str, Any]) -> Sharing:
        mode, replicas, profile = (str(typed.get(key) or "").strip().lower() for key in ("mode", "replicas", "profile"))
        mode = re.sub(r"^time[ _-]?slicing$", "time-slicing", mode)
        if mode not in MODES:
            raise GpuFleetError(f"the sharing mode is one of {', '.join(MODES)}, not {mode!r}")
        if mode == "mig" and not profile:
            raise GpuFleetError(f"MIG needs a profile, such as 1g.10gb or {BALANCED}")
        if mode in ("none", "mig"):
            return cls(mode, profile=profile.removeprefix("all-").replace("+", ".") if mode == "mig" else "")
        most = MAX_MPS_CLIENTS if mode == "mps" else MAX_TIME_SLICES
        if not re.fullmatch(r"[0-9]{1,5}", replicas) or not 2 <= int(replicas) <= most:
            raise GpuFleetError(f"{mode} needs replicas from 2 to {most}, not {replicas!r}")
        return cls(mode, int(replicas))

    @property
    def plugin_key(self) -> str:
        """Named by content: the plugin notices a new label, but not an edit to its ConfigMap."""
        return f"{self.mode}-{self.replicas}" if self.replicas > 1 else "no-sharing"

    @property
    def plugin_config(self) -> Object:
        resources = {"resources": [{"name": WHOLE_GPU, "replicas": self.replicas}]}
        sharing = {"sharing": {"mps" if self.mode == "mps" else "timeSlicing": resources}} if self.replicas > 1 else {}
        return {"version": "v1", **sharing}

    @property
    def mig_config(self) -> str:
        return f"all-{self.profile or 'disabled'}"

    def resources(self, card: Model | None, cards: int, mig_strategy: str) -> dict[str, int] | None:
        """What the node will offer. None for MIG on a card that is not known yet."""
        if self.mode == "mps" and mig_strategy == "mixed":
            raise GpuFleetError("MPS does not work while the ClusterPolicy's mig.strategy is mixed")
        # The device plugin allows 48 only from compute capability 7.5, although a V100 itself could take 48.
        if self.mode == "mps" and card and card.family in LAST_BRANCH and self.replicas > MAX_MPS_CLIENTS_BEFORE_TURING:
            raise GpuFleetError(f"MPS on the {card.name} takes at most {MAX_MPS_CLIENTS_BEFORE_TURING} replicas")
        if self.mode != "mig":
            return {WHOLE_GPU: cards * self.replicas}
        fitting = ("mixed",) if self.profile == BALANCED else ("single", "mixed")
        if mig_strategy not in fitting:
            raise GpuFleetError(
                f"the MIG profile {self.profile} needs the ClusterPolicy's mig.strategy {' or '.join(fitting)}, "
                f"not {mig_strategy}"
            )
        if card is None:
            return None
        layout = layout_of(card, self.profile)
        return {WHOLE_GPU if mig_strategy == "single" else f"nvidia.com/mig-{p}": cards * n for p, n in layout.items()}
