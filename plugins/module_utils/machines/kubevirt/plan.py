"""Decides what becomes of each VM's settings and cards, and whether its host can run it. Changes nothing."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace

from ...errors import GpuFleetError
from ...gpu.gpu_request import GpuRequest
from ...kube.kinds import Object
from ...kube.objects import dig, full_name, is_ours, is_terminating, labels_of, true_condition
from ..allocation import GPUS_OF_A_BOARD, PART_OF_A_BOARD
from ..placement import check_is_the_nodes_machine
from ..vm_request import DEFAULT_CPUS, DEFAULT_MEMORY_MIB, POWER_ON_STATES, VmSpec
from .definition import HOST_LABEL, Settings, devices_of, disk_name, edited, macs_of, new_vm, traps_in
from .devices import NVSWITCH
from .hosts import Host, holder_called
from .requirements import check_network, check_spared_by_the_stack, check_window
from .snapshot import Snapshot
from .state import Disk, Vm

_NAME = re.compile(r"(?=.{1,63}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")


@dataclass
class Plan:
    """`differences` are between the VM and the spec. They are applied if there is a `definition`, and drift if not."""

    spec: VmSpec
    host: str
    vm: Vm | None
    disk: Disk
    cards: Counter[str] = field(default_factory=Counter)
    switches: Counter[str] = field(default_factory=Counter)
    differences: list[str] = field(default_factory=list)
    definition: Object | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def stays_up(self) -> bool:
        return self.vm is not None and self.vm.is_up and self.spec.state in ("present", "started")

    @property
    def starts(self) -> bool:
        return self.spec.state in ("present", *POWER_ON_STATES) and not self.stays_up

    @property
    def drift(self) -> list[str]:
        return [] if self.definition else self.differences


class Planner:
    """Each plan reserves what it takes, so that later ones of the call do not count on it."""

    def __init__(self, snapshot: Snapshot, release: str, tolerations: Sequence[Object], is_one_cluster: bool) -> None:
        self._snapshot, self._release, self._tolerations = snapshot, release, tolerations
        self._is_one_cluster = is_one_cluster
        self._namespace, self._permitted = snapshot.namespace, snapshot.permitted
        self._macs = {full_name(vm): macs_of(dig(vm, "spec", "template", "spec")) for vm in snapshot.all_vms}

    def plan(self, spec: VmSpec, host: str) -> Plan:
        if not _NAME.fullmatch(spec.name):
            raise GpuFleetError("A VM's name is a host name in lower case, of up to 63 characters.")
        if spec.gpus and spec.gpus.addresses:
            raise GpuFleetError(
                "KubeVirt chooses the cards itself and takes no PCI address. Give them as {model: L40S, count: 2}."
            )
        vm = self._snapshot.vms.get(spec.name)
        plan = Plan(spec, host, vm, self._snapshot.disk((vm and vm.disk) or disk_name(spec.name)))
        if vm:
            self._check_is_ours_and_here(plan, vm)
        check_is_the_nodes_machine(spec, vm, bool(plan.disk.parts))
        if spec.state == "absent" and plan.host in self._snapshot.nodes:
            self._snapshot.host(plan.host).release(holder_called(self._namespace, spec.name))
            self._macs.pop(f"{self._namespace}/{spec.name}", None)
        if spec.state not in ("halted", "absent"):
            self._decide(plan, self._snapshot.host(plan.host))
        return plan

    def _check_is_ours_and_here(self, plan: Plan, vm: Vm) -> None:
        see = f"`oc get vm -n {self._namespace} {vm.name} -o yaml`"
        if not is_ours(vm.definition):
            raise GpuFleetError(
                f"A VM named {vm.name} exists that this collection did not make, so it is left alone. "
                f"Look at it with {see}, then remove it or use another namespace."
            )
        if is_terminating(vm.definition) and plan.spec.state not in ("halted", "absent"):
            raise GpuFleetError(f"It is being deleted. Run this again when it is gone; see {see}.")
        by_label = {labels_of(node).get(HOST_LABEL): name for name, node in self._snapshot.nodes.items()}
        actual = dig(vm.instance, "status", "nodeName") or by_label.get(vm.host_label)
        if actual and plan.host and actual != plan.host:
            raise GpuFleetError(
                f"Its VM is on {actual}, not on {plan.host}. Set gpu_node_hypervisor: {actual}; "
                "to move the node, remove it from there first."
            )
        plan.host = plan.host or actual or ""

    def _attached(self, spec: Object) -> tuple[Counter[str], Counter[str]]:
        """The cards and the NVSwitches. A card that is no longer permitted is still a card."""
        gpus = {gpu.get("deviceName") for gpu in dig(spec, "domain", "devices", "gpus", default=())}
        devices = devices_of(spec)
        cards = {name: n for name, n in devices.items() if name in gpus or name in self._permitted.models}
        return Counter(cards), Counter({name: n for name, n in devices.items() if name in self._permitted.switches})

    def _satisfies(self, cards: Counter[str], request: GpuRequest) -> bool:
        is_the_model = all(self._permitted.is_model(name, request.model or "") for name in cards)
        return is_the_model and sum(cards.values()) == request.count

    def _differences(self, machine: Object, spec: VmSpec) -> list[str]:
        has, (cards, _) = Settings.of(machine["spec"], self._namespace), self._attached(machine["spec"])
        pairs = [(own.name, getattr(has, own.name), getattr(spec, own.name)) for own in fields(has)]
        found = [
            f"{name} is {now or 'unset'}, not {wanted}" for name, now, wanted in pairs if wanted not in (None, now)
        ]
        if spec.gpus and not self._satisfies(cards, spec.gpus):
            found.append(f"its GPUs are {self._permitted.described(cards)}, not {spec.gpus.as_data()}")
        return found + traps_in(machine)

    def _decide(self, plan: Plan, host: Host) -> None:
        spec, vm = plan.spec, plan.vm
        if vm:
            plan.cards, plan.switches = self._attached(vm.template["spec"])
            # The instance is what runs, and the template what the next start brings.
            machines = [vm.template, *([vm.instance] if vm.instance and plan.stays_up else [])]
            if spec.state not in POWER_ON_STATES:
                found = [difference for machine in machines for difference in self._differences(machine, spec)]
                plan.differences = list(dict.fromkeys(found))
        elif not (spec.mac and spec.gpus and spec.network):
            raise GpuFleetError("It does not exist yet, so it needs mac, gpus and passthrough_vm_kubevirt_network.")
        if vm and plan.stays_up:
            self._leave_running(plan, vm)
            return
        if vm is None or plan.differences or any(t not in _tolerations_of(vm) for t in self._tolerations):
            self._define(plan, host)
        if plan.definition or plan.starts:
            self._reserve(plan, host)

    def _leave_running(self, plan: Plan, vm: Vm) -> None:
        where = f"-n {self._namespace} {vm.name}"
        if true_condition(vm.instance or {}, "Paused"):
            raise GpuFleetError(f"It is paused. See why with `oc describe vmi {where}`, then `virtctl unpause vm` it.")
        if plan.differences and plan.spec.warn_of_drift:
            plan.warnings.append(
                f"it runs, so it is left as it is, but {'; '.join(plan.differences)}. To apply that, set "
                f"passthrough_vm_apply_drift=true, or drain the node, run `virtctl stop {where}` and run this again."
            )

    def _define(self, plan: Plan, host: Host) -> None:
        spec, old = plan.spec, plan.cards + plan.switches
        base = plan.vm.definition if plan.vm else new_vm(spec.name, self._namespace)
        settings = Settings("", "", DEFAULT_CPUS, DEFAULT_MEMORY_MIB)
        if plan.vm:
            settings = Settings.of(plan.vm.template["spec"], self._namespace)
            plan.differences = plan.differences or ["it lacks tolerations"]
        settings = replace(settings, **{f.name: value for f in fields(settings) if (value := getattr(spec, f.name))})
        if spec.gpus and spec.state not in POWER_ON_STATES and not self._satisfies(plan.cards, spec.gpus):
            resource = self._permitted.resource_for(spec.gpus.model or "", host.offered)
            plan.cards = Counter({resource: spec.gpus.count})
            plan.switches = self._switches_for(plan, resource, host)
        plan.definition = edited(base, settings, host.label, plan.cards, plan.switches, old, self._tolerations)

    def _switches_for(self, plan: Plan, resource: str, host: Host) -> Counter[str]:
        """The NVSwitches go with the whole board, whose driver does not start without them."""
        model, count = self._permitted.models[resource][0], plan.cards[resource]
        if (model.vendor, model.form) != ("nvidia", "sxm") or host.offered.get(resource, 0) < GPUS_OF_A_BOARD:
            return Counter()
        if count < host.offered[resource]:
            plan.warnings.append(PART_OF_A_BOARD)
            return Counter()
        if model.family == "blackwell":
            raise GpuFleetError(
                "A whole HGX B200 or B300 board needs its NVLink bridge, which KubeVirt cannot tell from other "
                "ConnectX cards. Use libvirt, or run the node on bare metal."
            )
        switches = Counter({name: host.offered[name] for name in self._permitted.switches if name in host.offered})
        # The eight V100 of a DGX-1 are wired to each other.
        if not switches and model.family not in ("pascal", "volta"):
            lack = f"{host.name} offers none: bind them to vfio-pci."
            remedy = lack if self._permitted.switches else self._permitted.refusal(NVSWITCH, host.offered)
            raise GpuFleetError(f"A whole HGX board needs its NVSwitches. {remedy}")
        return switches

    def _reserve(self, plan: Plan, host: Host) -> None:
        """Also for a VM that is only redefined, so that none is shut down for a change with which it cannot start."""
        own, holder = f"{self._namespace}/{plan.spec.name}", holder_called(self._namespace, plan.spec.name)
        machine = dig(plan.definition or (plan.vm and plan.vm.definition), "spec", "template", "spec")
        settings = Settings.of(machine, self._namespace)
        for other, macs in self._macs.items():
            if other != own and settings.mac and settings.mac in macs:
                raise GpuFleetError(f"The VM {other} has the same MAC, {settings.mac}. Give one of them another.")
        for resource, count in (plan.cards + plan.switches).items():
            if resource not in (*self._permitted.models, *self._permitted.switches):
                raise GpuFleetError(f"It could not start: HyperConverged no longer permits its {resource}.")
            host.require_free(resource, count, self._permitted.name_of(resource), holder)
        models = [self._permitted.models[name][0] for name in plan.cards.elements()]
        check_window(models, self._release)
        if self._is_one_cluster and plan.definition and any(model.vendor == "nvidia" for model in models):
            check_spared_by_the_stack(host)
        host.require_schedulable(machine.get("tolerations") or ())
        if settings.network:
            check_network(settings.network, self._snapshot.network(settings.network), self._namespace, host)
        host.take_memory(settings.memory_mib, holder)
        host.reserve(holder, plan.cards + plan.switches)
        self._macs[own] = [settings.mac]


def _tolerations_of(vm: Vm) -> list[Object]:
    return list(vm.template["spec"].get("tolerations") or ())
