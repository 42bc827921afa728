"""The MIG profiles of each card, as NVIDIA's MIG manager names them."""

from __future__ import annotations

from ...errors import GpuFleetError
from ...gpu.models import Model

BALANCED = "balanced"
# How many of each fit on a card, in the order of the table below.
_SEVEN_UNITS = (("1g", 7), ("1g", 4), ("2g", 3), ("3g", 2), ("4g", 1), ("7g", 1))
_FOUR_UNITS = (("1g", 4), ("2g", 2), ("4g", 1))
# PCI device ids: the GB of each profile
_SIZES = {
    ("20b0", "20f1"): (5, 10, 10, 20, 20, 40),
    ("20b2", "20b5", "2330", "2331"): (10, 20, 20, 40, 40, 80),
    ("20b7",): (6, 12, 24),
    ("2321",): (12, 24, 24, 47, 47, 94),
    ("2342",): (12, 24, 24, 48, 48, 96),
    ("2335", "233b"): (18, 35, 35, 71, 71, 141),
    ("2348",): (18, 36, 36, 72, 72, 144),
    ("2901",): (23, 45, 45, 90, 90, 180),
    ("2941",): (23, 47, 47, 93, 93, 186),
    ("3182",): (34, 67, 67, 135, 135, 269),
    ("31c2",): (35, 70, 70, 139, 139, 278),
    ("2bb5",): (24, 48, 96),
}


def profiles_of(card: Model) -> dict[str, int]:
    """Profile: how many instances a card holds."""
    sizes = next((sizes for ids, sizes in _SIZES.items() if card.device_id in ids), ())
    shapes = _SEVEN_UNITS if len(sizes) == len(_SEVEN_UNITS) else _FOUR_UNITS
    profiles = {f"{units}.{size}gb": count for (units, count), size in zip(shapes, sizes)}
    return {**profiles, **{f"{smallest}.me": 1 for smallest in list(profiles)[:1]}}


def layout_of(card: Model, profile: str) -> dict[str, int]:
    """The instances on one card under `all-<profile>`."""
    profiles = profiles_of(card)
    if not profiles and (card.mig or card.device_id is None):
        raise GpuFleetError(
            f"the MIG profiles of the {card.name} are unknown; set its label nvidia.com/mig.config yourself"
        )
    if not profiles:
        raise GpuFleetError(f"the {card.name} has no MIG; share it by time-slicing or MPS")
    if profile == BALANCED:
        smallest = next(iter(profiles))
        return {smallest: 2, **{name: 1 for name in profiles if name.startswith(("2g", "3g"))}}
    if profile not in profiles:
        raise GpuFleetError(f"the {card.name} has no MIG profile {profile}, only {', '.join(profiles)} and {BALANCED}")
    return {profile: profiles[profile]}
