"""The host cluster's nodes: what each offers to VMs, and who holds it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ...cluster.tolerations import tolerates
from ...errors import GpuFleetError
from ...gpu.models import Model
from ...kube.kinds import Object
from ...kube.objects import annotations_of, dig, full_name, is_cordoned, is_ready, labels_of, lasting_taints, name_of
from ...kube.quantities import amounts, pod_requests
from .definition import HOST_LABEL, MIB, devices_of
from .devices import Permitted

ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}
# What the launcher pod asks for beside the guest's memory: 1 GiB for VFIO, its own processes, and page tables.
OVERHEAD_MIB, PAGE_TABLE_SHARE = 1024 + 256, 512


def _holder_of(pod: Object) -> str:
    vm = labels_of(pod).get("kubevirt.io") == "virt-launcher" and annotations_of(pod).get("kubevirt.io/domain")
    return f"the VM {pod['metadata']['namespace']}/{vm}" if vm else f"the pod {full_name(pod)}"


def holder_called(namespace: str, vm: str) -> str:
    return f"the VM {namespace}/{vm}"


class Host:
    """A VM that is tied to this node holds its cards even while it is off, or it could not start again."""

    def __init__(self, node: Object, pods: Iterable[Object], vms: Iterable[Object]) -> None:
        self._node, self.name, self.labels = node, name_of(node), labels_of(node)
        self.label = self.labels.get(HOST_LABEL, self.name)
        self.architecture = ARCHITECTURES.get(self.labels.get("kubernetes.io/arch", ""), "unknown")
        self.offered = {name: n for name, n in amounts(dig(node, "status", "allocatable")).items() if n}
        self._installed = amounts(dig(node, "status", "capacity"))
        self._held: dict[str, Counter[str]] = {}
        for pod in pods:
            self._held.setdefault(_holder_of(pod), Counter()).update(pod_requests(pod))
        for vm in vms:
            spec = dig(vm, "spec", "template", "spec", default={})
            if dig(spec, "nodeSelector", HOST_LABEL) == self.label:
                self.reserve(f"the VM {full_name(vm)}", devices_of(spec))

    def reserve(self, holder: str, resources: Mapping[str, int]) -> None:
        self._held[holder] = self._held.get(holder, Counter()) | Counter(resources)

    def release(self, holder: str) -> None:
        self._held.pop(holder, None)

    def _holders(self, resource: str, but: str = "") -> dict[str, int]:
        return {name: held[resource] for name, held in self._held.items() if held[resource] and name != but}

    def _free(self, resource: str, holder: str) -> int:
        return max(0, self.offered.get(resource, 0) - sum(self._holders(resource, holder).values()))

    def problems(self) -> list[str]:
        found = {
            "it is not Ready": not is_ready(self._node),
            "it is cordoned": is_cordoned(self._node),
            "KubeVirt does not run VMs on it": self.labels.get("kubevirt.io/schedulable") != "true",
        }
        return [problem for problem, holds in found.items() if holds]

    def require_schedulable(self, tolerations: Sequence[Object]) -> None:
        if problems := self.problems():
            raise GpuFleetError(f"Its host cannot take it: {'; '.join(problems)}. See `oc describe node {self.name}`.")
        for taint in lasting_taints(self._node):
            if not tolerates(tolerations, taint):
                raise GpuFleetError(
                    f"Its host {self.name} has the taint {taint['key']}:{taint['effect']}. If the VM belongs there, "
                    f"add {{key: {taint['key']}, operator: Exists}} to passthrough_vm_kubevirt_tolerations."
                )

    def require_free(self, resource: str, count: int, called: str, holder: str) -> None:
        if (free := self._free(resource, holder)) >= count:
            return
        offered, holders = self.offered.get(resource, 0), self._holders(resource, holder)
        details = [f" {number} held by {name}." for name, number in holders.items()]
        if not offered:
            details = [f" It offers no {resource}: its cards must be bound to vfio-pci, with the IOMMU on."]
        raise GpuFleetError(
            f"There is no free card for it: it needs {count} {called} on one host, and {free} of the {offered} on "
            f"{self.name} are free.{''.join(details)}"
        )

    def take_memory(self, guest_mib: int, holder: str) -> None:
        needed, free = guest_mib + OVERHEAD_MIB + guest_mib // PAGE_TABLE_SHARE, self._free("memory", holder) // MIB
        if needed > free:
            raise GpuFleetError(
                f"Its {guest_mib} MiB of memory do not fit: with KubeVirt's own it needs {needed} MiB, and pods leave "
                f"{free} MiB on {self.name}. Lower passthrough_vm_memory_mib."
            )
        self.reserve(holder, {"memory": needed * MIB})

    def card_ids(self, holder: str, resources: Iterable[str]) -> list[str]:
        return [card for name in resources for card, by in self._cards_of(name) if by == holder]

    def _cards_of(self, resource: str) -> list[tuple[str, str]]:
        """KubeVirt tells no PCI address, so the cards are only numbered. Each comes with its holder."""
        holders = [name for name, count in self._holders(resource).items() for _ in range(count)]
        holders += [""] * (max(self._installed.get(resource, 0), self.offered.get(resource, 0)) - len(holders))
        return [(f"{resource}#{index}", holder) for index, holder in enumerate(holders)]

    def cards(self, permitted: Permitted) -> Iterator[dict[str, Any]]:
        for resource, models in permitted.models.items():
            for index, (card, holder) in enumerate(self._cards_of(resource)):
                is_offered = index < self.offered.get(resource, 0)
                problems = self.problems() + ([] if is_offered else ["the device plugin does not offer it"])
                yield {
                    "host": self.name,
                    "address": card,
                    **_model_facts(models[0]),
                    "model": permitted.name_of(resource),
                    "holders": [holder] if holder else [],
                    "passthrough": {"ready": not problems, "problems": problems},
                    "bad": None,
                }


def _model_facts(model: Model) -> dict[str, Any]:
    return {field: getattr(model, field) for field in ("vendor", "vendor_id", "device_id", "system", "family")}
