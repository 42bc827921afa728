"""What NVIDIA's device plugin advertises and GPU Feature Discovery writes, for each way of sharing."""

from __future__ import annotations

from dataclasses import dataclass

from lab.api import Object
from lab.hardware import Profile
from lab.releases import Release

_EIGHTY_GB = {"1g.10gb": 7, "1g.20gb": 4, "2g.20gb": 3, "3g.40gb": 2, "4g.40gb": 1, "7g.80gb": 1, "1g.10gb.me": 1}
MIG_PROFILES = {"NVIDIA-H100-80GB-HBM3": _EIGHTY_GB, "NVIDIA-A100-SXM4-80GB": _EIGHTY_GB}
BALANCED = {"1g.10gb": 2, "2g.20gb": 1, "3g.40gb": 1}


class MigError(Exception):
    pass


@dataclass(frozen=True)
class Sharing:
    strategy: str = "none"
    replicas: int = 1

    def starts_on(self, card: Profile, mig_strategy: str, layout: dict[str, int]) -> bool:
        """The MPS daemon allows 48 clients only from compute capability 7.5, which is Turing."""
        most = 16 if card.family in ("pascal", "volta") else 48
        return self.strategy != "mps" or (self.replicas <= most and mig_strategy != "mixed" and not layout)

    @classmethod
    def read(cls, config: Object) -> Sharing:
        assert config["version"] == "v1"
        for key, strategy in (("timeSlicing", "time-slicing"), ("mps", "mps")):
            for resource in config.get("sharing", {}).get(key, {}).get("resources", []):
                assert resource["replicas"] >= 2, "number of replicas must be >= 2"
                return cls(strategy, resource["replicas"])
        return cls()


def mig_layout(card: Profile, config: str) -> dict[str, int]:
    profile, known = config.removeprefix("all-"), MIG_PROFILES.get(card.product, {})
    if profile == "disabled":
        return {}
    if profile == "balanced" and known:
        return BALANCED
    if profile not in known:
        raise MigError(config)
    return {profile: known[profile]}


def describe(
    cards: list[Profile], driver: str, mig_strategy: str, layout: dict[str, int], sharing: Sharing, release: Release
) -> tuple[dict[str, str], dict[str, int]]:
    """The labels and the resources."""
    card, count = cards[0], len(cards)
    labels: Object = {"gpu.product": card.product, "gpu.count": count, "gpu.memory": card.memory_mib}
    labels |= {"gpu.family": card.family, "mig.strategy": mig_strategy}
    labels["mig.capable"] = str(card.product in MIG_PROFILES).lower()
    # With the strategy none, the plugin offers whole cards whatever their mode.
    layout = {} if mig_strategy == "none" else layout
    labels |= dict(zip(("cuda.driver.major", "cuda.driver.minor", "cuda.driver.rev"), driver.split("."), strict=True))
    if release.minor > (4, 8):
        labels |= {"cuda.driver-version.full": driver, "gpu.replicas": sharing.replicas}
        labels["gpu.sharing-strategy"] = sharing.strategy
    resources = {"gpu": count * sharing.replicas}
    if layout and mig_strategy == "mixed":
        resources = {f"mig-{profile}": count * each for profile, each in layout.items()}
        labels |= {f"{name}.count": total for name, total in resources.items()} | {"gpu.replicas": 0}
    elif len(layout) == 1:
        [(profile, each)] = layout.items()
        resources = {"gpu": count * each}
        labels |= {"gpu.product": f"{card.product}-MIG-{profile}", "gpu.count": count * each}
    elif layout:
        resources = {}
        labels |= {"gpu.product": f"{card.product}-MIG-INVALID", "gpu.count": 0}
    elif sharing.replicas > 1:
        labels["gpu.product"] += "-SHARED"
    return {f"nvidia.com/{k}": str(v) for k, v in labels.items()}, {f"nvidia.com/{k}": n for k, n in resources.items()}
