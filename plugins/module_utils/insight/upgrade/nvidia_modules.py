"""NVIDIA's other kernel modules, whose images are tagged by OS as the driver's are: GDS, GDRCopy, the vGPU Manager."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...kube.kinds import Object
from ...kube.objects import dig, name_of
from ...stack.nvidia.driver_specs import EXTRAS, pin_of
from .checklist import UNKNOWN, Checklist
from .nvidia_drivers import DriverGroup
from .route import Hop
from .snapshot import Snapshot
from .support import rhel_of, tag_suffix

VGPU_MANAGER = "vgpuManager"


def _enabled(snapshot: Snapshot, groups: Sequence[DriverGroup]) -> Iterator[tuple[str, str, Object]]:
    """Each module's resource, its key there, and that section."""
    sections = [(group.subject, key, group.driver.spec.get(key)) for group in groups for key in EXTRAS]
    if dig(policy := snapshot.policy, "spec", "sandboxWorkloads", "enabled"):
        sections += [(f"ClusterPolicy {name_of(policy)}", VGPU_MANAGER, policy["spec"].get(VGPU_MANAGER))]
    return ((subject, key, section) for subject, key, section in sections if section and section.get("enabled"))


def check_modules(
    snapshot: Snapshot, groups: Sequence[DriverGroup], hop: Hop, old: str, new: str, checklist: Checklist
) -> None:
    """The operator goes from `old` to `new` before the hop."""
    today = tag_suffix(hop.start, old)
    suffixes = sorted({tag_suffix(hop.start, new), tag_suffix(hop.minor, new)} - {today})
    for subject, key, section in _enabled(snapshot, groups):
        pin, rhel = pin_of(section), rhel_of(hop.minor)
        if key == VGPU_MANAGER and rhel != rhel_of(hop.start):
            evidence = f"this collection does not know which releases of the vGPU Manager build on RHEL {rhel}"
            remedy = f"See that NVIDIA lists your release of the vGPU Manager for RHEL {rhel}."
            checklist.add(UNKNOWN, "driver-unknown", subject, evidence, remedy)
        for suffix in suffixes if pin and not str(pin["version"]).startswith("sha256:") else ():
            image = f"{pin.get('repository', '')}/{pin.get('image', '')}:{pin['version']}-{suffix}"
            evidence = f"on the way to {hop.version} its {key} is pulled as {image}, which cannot be seen from here"
            remedy = f"See that `oc image info {image}` finds it, or pin {key} by digest."
            checklist.add(UNKNOWN, "driver-image-unseen", subject, evidence, remedy)
