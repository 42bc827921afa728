"""A host cluster with OpenShift Virtualization: a second real control plane, and stand-ins for KubeVirt and CDI.

It has a network namespace of its own, inside the folder of the lab whose machines its VMs become.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from lab import crds, site
from lab.api import Object, manifest
from lab.hardware import profile
from lab.openshift import OpenShift
from lab.sandbox import Sandbox, wait_until

FOLDER, DOMAIN = "host-cluster", f"virt.{site.ZONE}"
NAMESPACE, NETWORK, STORAGE_CLASS = "gpufleet-vms", "machines", "fast"
KINDS = ("VirtualMachine", "VirtualMachineInstance", "DataVolume", "NetworkAttachmentDefinition")
SETTINGS = "/apis/hco.kubevirt.io/{}/namespaces/openshift-cnv/hyperconvergeds"


def resource_of(model: str) -> str:
    card = profile(model)
    return f"{card.vendor}.com/{card.name.replace('-', '_')}"


def permit(model: str, **more: Any) -> Object:
    """The model's entry in HyperConverged."""
    gpu = profile(model).devices[0]
    return {"pciDeviceSelector": f"{gpu.vendor}:{gpu.device}".upper(), "resourceName": resource_of(model), **more}


def network(name: str, namespace: str = NAMESPACE, **config: Any) -> Object:
    config = {"cniVersion": "0.3.1", "name": name, "type": "bridge", "bridge": site.BRIDGE, "ipam": {}, **config}
    return manifest("NetworkAttachmentDefinition", name, namespace, spec={"config": json.dumps(config)})


class _InnerSandbox(Sandbox):
    """Its processes are on the outer sandbox's list too, and so end with that."""

    def _spawn(self, service: str, command: list[str], pass_fds: Sequence[int] = ()) -> None:
        super()._spawn(service, command, pass_fds)
        listed = self.folder.parent / "services" / f"{FOLDER}-{service}.json"
        listed.write_bytes((self.folder / "services" / f"{service}.json").read_bytes())


class KubeVirt:
    """lab/standins/kubevirt.py and cdi.py list the faults."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.cluster = OpenShift(_InnerSandbox(sandbox.folder / FOLDER))

    def start(self, cards: Mapping[str, Sequence[str]]) -> None:
        """`cards` has each host's cards, by its name. All their models are permitted."""
        self.cluster.sandbox.open()
        self.cluster.install(nodes=False, more_kinds=KINDS)
        api = self.cluster.api
        api.set_status(manifest("Infrastructure", "cluster"), {"apiServerURL": f"https://api.{DOMAIN}:6443"})
        default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
        api.create(manifest("StorageClass", STORAGE_CLASS, metadata=default, provisioner="csi.example.com"))
        for item in (manifest("Namespace", NAMESPACE), manifest("Namespace", "openshift-cnv"), network(NETWORK)):
            api.create(item)
        for index, (name, models) in enumerate(cards.items()):
            self.add_host(name, index, Counter(map(resource_of, models)))
        self.set_permitted([permit(model) for model in dict.fromkeys(m for own in cards.values() for m in own)])
        self.cluster.start_standins("pods", "kubevirt", "cdi")
        wait_until(lambda: api.get("ServiceAccount", "default", NAMESPACE), "the namespace's account")

    def add_host(self, name: str, index: int, devices: Mapping[str, int]) -> None:
        node = self.cluster.add_node(name, f"192.0.2.{100 + index}", cpu="128")
        self.cluster.api.patch(node, {"metadata": {"labels": {"kubevirt.io/schedulable": "true"}}})
        resources = {"memory": "256Gi", **{resource: str(count) for resource, count in devices.items()}}
        self.cluster.api.set_status(node, {"capacity": resources, "allocatable": resources})

    def set_permitted(self, entries: Sequence[Object], version: str = "v1") -> None:
        """With v1beta1 it is a release that serves no other version. The lab converts nothing between the two."""
        api, crd = self.cluster.api, crds.own_crd("HyperConverged", ["v1", "v1beta1"])
        crd["spec"]["versions"][0]["served"] = version == "v1"
        crds.install(api, [crd])
        api.patch(crd, {"spec": crd["spec"]})
        wait_until(lambda: api.serves(SETTINGS.format("v1")) == (version == "v1"), f"HyperConverged {version}")
        devices = {"permittedHostDevices": {"pciHostDevices": list(entries)}}
        settings = manifest("HyperConverged", "kubevirt-hyperconverged", "openshift-cnv", spec={})
        api.ensure(settings)
        unset = {"virtualization": None, "permittedHostDevices": None}
        api.patch(settings, {"spec": unset | ({"virtualization": devices} if version == "v1" else devices)})

    def module_options(self) -> dict[str, Any]:
        connection = {"kubeconfig": str(self.cluster.kubeconfig)}
        return {**connection, "host_domain": DOMAIN, "namespace": NAMESPACE, "network": NETWORK}

    def node_vars(self) -> dict[str, Any]:
        return {
            "gpu_node_provider": "kubevirt",
            "passthrough_vm_kubevirt_connection": {"kubeconfig": str(self.cluster.kubeconfig)},
            "passthrough_vm_kubevirt_cluster_domain": DOMAIN,
            "passthrough_vm_kubevirt_network": NETWORK,
        }
