"""Which driver a node gets, from the ClusterPolicy or from an NVIDIADriver, and what the operator needs of either."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from ...kube.kinds import Object
from ...kube.objects import dig, name_of
from ...kube.version import numbers_of
from .driver_rules import incomplete_image
from .release import Release, image_parts

IMAGE_KEYS = ("repository", "image", "version")
EXTRAS = ("gdrcopy", "gds")
DEFAULT_TOLERATION = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}
# What the ClusterPolicy's `daemonsets` puts into the driver's pods.
POD_KEYS = ("labels", "annotations", "tolerations", "priorityClassName", "podSecurityContext")
FIRST_GDS_FOR_OPEN_MODULES = (2, 17, 5)


@dataclass(frozen=True)
class Driver:
    """`resource` is the NVIDIADriver's name, or empty for the ClusterPolicy. `spec` has an NVIDIADriver's shape."""

    resource: str
    spec: Object

    @property
    def version(self) -> str:
        return str(pin_of(self.spec).get("version", ""))

    @property
    def tolerations(self) -> list[Object]:
        own = list(self.spec.get("tolerations") or ())
        return [DEFAULT_TOLERATION, *own] if self.resource or not own else own

    def pod_settings(self, release: Release) -> Object:
        """Its pods restart when these change."""
        settings = {key: value for key, value in self.spec.items() if value and key not in ("upgradePolicy", *EXTRAS)}
        settings |= {extra: self.spec[extra] for extra in EXTRAS if dig(self.spec, extra, "enabled")}
        return settings | (pin_of(self.spec) or release.default("DRIVER"))

    def upgrade_policy(self, policy: Object, release: Release) -> Object:
        """`policy` is the ClusterPolicy's spec."""
        if self.resource and release.rolls_each_class:
            return {"autoUpgrade": True, **(self.spec.get("upgradePolicy") or {})}
        serves_vms = dig(policy, "sandboxWorkloads", "enabled")
        return {} if serves_vms else dict(dig(policy, "driver", "upgradePolicy", default={}))


def pin_of(section: Object) -> Object:
    """The image that a section names, in three fields or in one. Empty if it names none."""
    if section.get("version"):
        return {key: section[key] for key in IMAGE_KEYS if section.get(key)}
    parts = image_parts(section.get("image") or "")
    return parts if parts.get("version") else {}


def shared_driver(policy: Object) -> Object:
    """The ClusterPolicy's driver settings, in the form of an NVIDIADriver's spec."""
    spec = {key: value for key, value in (policy.get("driver") or {}).items() if value is not None}
    for own_key in ("enabled", "useNvidiaDriverCRD"):
        spec.pop(own_key, None)
    for section in ("repoConfig", "licensingConfig"):
        if section in spec:
            spec[section] = {"name" if key == "configMapName" else key: value for key, value in spec[section].items()}
    if topology := spec.pop("virtualTopology", {}).get("config"):
        spec["virtualTopologyConfig"] = {"name": topology}
    spec |= {key: value for key in POD_KEYS if (value := dig(policy, "daemonsets", key))}
    return spec | {extra: policy[extra] for extra in EXTRAS if dig(policy, extra, "enabled")}


def specs_by_name(resources: Iterable[Object]) -> dict[str, Object]:
    return {name_of(item): item.get("spec") or {} for item in resources}


def driver_for(labels: Mapping[str, str], policy: Object, resources: Mapping[str, Object]) -> Driver | None:
    """The driver for a node with these labels. If several NVIDIADrivers select it, the most specific one."""
    if not dig(policy, "driver", "useNvidiaDriverCRD"):
        return Driver("", shared_driver(policy)) if dig(policy, "driver", "enabled", default=True) else None
    selectors = {name: spec.get("nodeSelector") or {} for name, spec in resources.items()}
    selecting = [name for name, selector in selectors.items() if selector.items() <= labels.items()]
    name = max(selecting, key=lambda name: len(selectors[name]), default=None)
    return Driver(name, resources[name]) if name else None


def render_problems(driver: Driver, release: Release | None = None) -> Iterator[str]:
    """Why the operator could not render a driver pod. Only the ClusterPolicy has default images."""
    if incomplete_image(driver.spec):
        yield "the driver needs its repository, image and version together"
    for extra in (extra for extra in EXTRAS if dig(driver.spec, extra, "enabled")):
        section = driver.spec[extra]
        has_default = not driver.resource and not (release and release.images and not release.default(extra))
        if incomplete_image(section) or not (pin_of(section) or has_default):
            yield f"{extra} needs its repository, image and version together"
        if driver.spec.get("usePrecompiled"):
            yield f"{extra} does not work with precompiled drivers"
    gds = str(dig(driver.spec, "gds", "version", default="")) if dig(driver.spec, "gds", "enabled") else ""
    is_open = driver.spec.get("kernelModuleType") == "open" or driver.spec.get("useOpenKernelModules")
    if driver.resource and not is_open and (gds.startswith("sha256:") or numbers_of(gds) >= FIRST_GDS_FOR_OPEN_MODULES):
        yield "gds needs the kernel module type open"
