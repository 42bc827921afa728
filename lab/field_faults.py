"""The symptoms of failures reported from real clusters, planted in a lab whose compute-0 has working NVIDIA cards.

The objects and log lines are as those reports quote them. No real operator produces them here.
"""

from __future__ import annotations

import base64
import functools
from collections.abc import Callable
from typing import Any

from lab import crds, legacy_workloads, pki
from lab.api import Object, manifest
from lab.kubelet import UNINITIALIZED
from lab.nodes import ready_condition
from lab.standins.base import condition
from lab.standins.nfd import PREFIX
from lab.tampering import Tampering
from lab.toolkit import ACCEPT_VARIABLE, STRATEGY, VARIABLE

GPU_NODE, PLAIN_NODE, NEW_NODE = "compute-0", "compute-1", "gpu-9.ocp4.example.com"
OPERANDS, MCO = "nvidia-gpu-operator", "machineconfiguration.openshift.io/"
Fault = Callable[[Tampering], None]


def _node(lab: Tampering, name: str = GPU_NODE, **changes: Any) -> None:
    lab.patch(lab.one("Node", name), **changes)


def _labels(labels: Object, name: str = GPU_NODE) -> Fault:
    return lambda lab: _node(lab, name, metadata={"labels": labels})


def _daemon_says(state: str, reason: str, name: str = GPU_NODE) -> Fault:
    return lambda lab: _node(lab, name, metadata={"annotations": {f"{MCO}state": state, f"{MCO}reason": reason}})


def _policy(**spec: Any) -> Fault:
    return lambda lab: lab.patch(lab.one("ClusterPolicy"), spec=spec)


def _offering(allocatable: str, capacity: str) -> Fault:
    counts = {"allocatable": {"nvidia.com/gpu": allocatable}, "capacity": {"nvidia.com/gpu": capacity}}
    return lambda lab: lab.set_status(lab.one("Node", GPU_NODE), **counts)


NO_GPU = _offering("0", "0")


def _all(*faults: Fault) -> Fault:
    def plant(lab: Tampering) -> None:
        for fault in faults:
            fault(lab)

    return plant


def _pod(name: str, namespace: str, status: Object, log: str = "", labels: Object | None = None, **spec: Any) -> Fault:
    def plant(lab: Tampering) -> None:
        lab.api.ensure(manifest("Namespace", namespace))
        lab.api.ensure(manifest("ServiceAccount", "default", namespace))
        whole = {"nodeName": GPU_NODE, "containers": [{"name": "main", "image": "cuda"}], **spec}
        lab.add(manifest("Pod", name, namespace, {"labels": labels or {}}, spec=whole, status=status), log)

    return plant


def _waiting(reason: str, message: str = "") -> Object:
    state = {"waiting": {"reason": reason, "message": message}}
    return {
        "phase": "Pending",
        "containerStatuses": [{"name": "main", "image": "x", "restartCount": 4, "state": state}],
    }


def operand(log: str = "", reason: str = "CrashLoopBackOff", message: str = "", node: str = GPU_NODE) -> Fault:
    text = log and f"Starting\n{log}\nStopping\n"
    return _all(_pod("nvidia-driver-daemonset-sick", OPERANDS, _waiting(reason, message), text, nodeName=node), NO_GPU)


def _request(node: str, signer: str) -> Fault:
    def plant(lab: Tampering) -> None:
        pem = pki.signing_request(pki.new_key(), f"system:node:{node}", ["system:nodes"])
        spec = {
            "request": base64.b64encode(pem).decode(),
            "signerName": f"kubernetes.io/{signer}",
            "usages": ["digital signature", "server auth" if "serving" in signer else "client auth"],
        }
        lab.add(manifest("CertificateSigningRequest", "csr-planted", spec=spec))

    return plant


def _joiner_behind_proxy(lab: Tampering) -> None:
    lab.patch(lab.one("Proxy"), spec={"httpsProxy": "http://proxy.example.com:3128"})
    _pod("node-joiner-x", "openshift-node-joiner-abc", {"phase": "Failed"})(lab)


def _stuck_host(lab: Tampering) -> None:
    crds.install(lab.api, [crds.own_crd("BareMetalHost")])
    status = {"provisioning": {"state": "powering off before delete"}}
    host = lab.add(manifest("BareMetalHost", "old", "openshift-machine-api", status=status))
    lab.patch(host, metadata={"finalizers": ["baremetalhost.metal3.io"]})
    lab.api.delete(host)


def _budgets(count: int) -> Fault:
    def plant(lab: Tampering) -> None:
        running = {"phase": "Running", "conditions": [condition("Ready", True)]}
        _pod("osd-1", "openshift-storage", running, labels={"app": "osd"}, nodeName=PLAIN_NODE)(lab)
        spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "osd"}}}
        status = {"observedGeneration": 1, "expectedPods": 1, "desiredHealthy": 1, "currentHealthy": 1}
        for number in range(count):
            lab.add(manifest("PodDisruptionBudget", f"osd-{number}", "openshift-storage", spec=spec, status=status))
        _daemon_says("Degraded", f"failed to drain node: {PLAIN_NODE} after 1 hour", PLAIN_NODE)(lab)

    return plant


def _pool(name: str, *roles: str) -> Fault:
    role = f"node-role.kubernetes.io/{name}"
    configs = {"matchExpressions": [{"key": f"{MCO}role", "operator": "In", "values": [name, *roles]}]}
    spec = {"machineConfigSelector": configs, "nodeSelector": {"matchLabels": {role: ""}}}

    def plant(lab: Tampering) -> None:
        lab.add(manifest("MachineConfigPool", name, spec=spec))
        _labels({role: ""})(lab)

    return plant


def _no_toolkit_tag(lab: Tampering) -> None:
    stream = lab.one("ImageStream", "driver-toolkit", "openshift")
    lab.patch(stream, spec={"tags": stream["spec"]["tags"][:1]})


def _expired_entitlement(lab: Tampering) -> None:
    lab.remove(lab.one("ImageStream", "driver-toolkit", "openshift"))
    pem = legacy_workloads.entitlement_pem(days_left=-13)
    source = f"data:text/plain;base64,{base64.b64encode(pem).decode()}"
    paths = [f"/etc/pki/entitlement/entitlement{part}.pem" for part in ("", "-key")]
    files = [{"path": path, "contents": {"source": source}} for path in paths]
    config = {"ignition": {"version": "3.2.0"}, "storage": {"files": files}}
    lab.add(manifest("MachineConfig", "rendered-worker-old", spec={"config": config}))
    _node(lab, metadata={"annotations": {f"{MCO}{key}Config": "rendered-worker-old" for key in ("current", "desired")}})


def _subscription_says(kind: str, message: str) -> Fault:
    def plant(lab: Tampering) -> None:
        status = {"installedCSV": None, "installPlanRef": None, "conditions": [condition(kind, True, "Error", message)]}
        lab.set_status(lab.one("Subscription", "nfd"), **status)

    return plant


def _plan_fails(message: str) -> Fault:
    def plant(lab: Tampering) -> None:
        lab.set_status(lab.one("ClusterServiceVersion", "nfd"), phase="Pending")
        lab.set_status(lab.one("InstallPlan", "", "openshift-nfd"), phase="Failed", message=message)

    return plant


def _second_group(lab: Tampering) -> None:
    lab.add(manifest("OperatorGroup", "second", "openshift-nfd", spec={}))
    lab.set_status(lab.one("ClusterServiceVersion", "nfd"), phase="Failed", reason="TooManyOperatorGroups")


def _argo(lab: Tampering) -> None:
    crds.install(lab.api, [crds.own_crd("Application")])
    resources = [{"kind": "NodeFeatureDiscovery", "name": "nfd-instance", "status": "OutOfSync"}]
    lab.add(manifest("Application", "nfd", "default", status={"resources": resources}))


def _reconcile_fails(lab: Tampering) -> None:
    error = condition("Error", True, "ReconcileFailed", "no VERSION_ID label on the node")
    lab.set_status(lab.one("ClusterPolicy"), state="notReady", conditions=[error])


def _no_policy(lab: Tampering) -> None:
    lab.set_status(lab.one("ClusterServiceVersion", "gpu-operator"), lastTransitionTime="2020-01-01T00:00:00Z")
    lab.remove(lab.one("ClusterPolicy"))


def _second_policy(lab: Tampering) -> None:
    lab.add(manifest("ClusterPolicy", "second", spec=lab.one("ClusterPolicy")["spec"]))


def _no_nfd_labels(lab: Tampering) -> None:
    labels = lab.one("Node", PLAIN_NODE)["metadata"]["labels"]
    _labels({label: None for label in labels if label.startswith(PREFIX)}, PLAIN_NODE)(lab)


def _amd_blacklist(lab: Tampering) -> None:
    crds.install(lab.api, [crds.crd_for("DeviceConfig", "amd.com_deviceconfigs.yaml")])
    lab.add(manifest("DeviceConfig", "gpus", "default", spec={"driver": {"blacklist": True}}))


def _driver_without_image(lab: Tampering) -> None:
    item = lab.add(manifest("NVIDIADriver", "training", spec={"gdrcopy": {"enabled": True}}))
    error = condition("Error", True, "ReconcileFailed", "empty image path provided through both CR and ENV")
    lab.api.set_status(item, {"state": "disabled", "conditions": [error]})


_BY_CLASSES = _policy(driver={"useNvidiaDriverCRD": True})
_AMD_CARD = _labels({f"{PREFIX}amd-gpu": "true"}, PLAIN_NODE)
_AMD_BUILD = _pod("gpus-build-x", "openshift-amd-gpu", {"phase": "Failed"}, "error: DRIVERS_VERSION=6.2.2\n")
_DRIVER_595 = {"repository": "nvcr.io/nvidia", "image": "driver", "version": "595.91.07"}
_pull = functools.partial(operand, "", "ImagePullBackOff")

# name: the node to diagnose, and the fault
FAULTS: dict[str, tuple[str, Fault]] = {
    "localhost": (NEW_NODE, _request("localhost.localdomain", "kube-apiserver-client-kubelet")),
    "first request": (NEW_NODE, _request(NEW_NODE, "kube-apiserver-client-kubelet")),
    "second request": (GPU_NODE, _request(GPU_NODE, "kubelet-serving")),
    "proxy": (NEW_NODE, _joiner_behind_proxy),
    "never booted": (NEW_NODE, _all()),
    "switched off": (
        GPU_NODE,
        lambda lab: lab.set_status(lab.one("Node", GPU_NODE), conditions=[ready_condition(False)]),
    ),
    "cloud provider": (GPU_NODE, _all(lambda lab: _node(lab, spec={"taints": [UNINITIALIZED]}), NO_GPU)),
    "host stuck": (GPU_NODE, _stuck_host),
    "spent budget": (GPU_NODE, _budgets(1)),
    "two budgets": (GPU_NODE, _budgets(2)),
    "two pools": (GPU_NODE, _all(_pool("gpu", "worker"), _pool("infra", "worker"))),
    "pool without worker": (GPU_NODE, _pool("gpu")),
    "degraded": (GPU_NODE, _daemon_says("Degraded", "unexpected on-disk state")),
    "cordoned": (GPU_NODE, lambda lab: _node(lab, spec={"unschedulable": True})),
    "no toolkit tag": (GPU_NODE, _all(_no_toolkit_tag, NO_GPU)),
    "broken toolkit": (GPU_NODE, operand("WARNING: broken driver toolkit detected, using entitlement-based fallback")),
    "expired entitlement": (GPU_NODE, _expired_entitlement),
    "403": (GPU_NODE, operand("  - Status code: 403 for https://cdn.example.com/repomd.xml")),
    "no headers": (GPU_NODE, operand("Error: Unable to find a match: kernel-headers-4.18.0-305.el8")),
    "old CRD": (GPU_NODE, _plan_fails('risk of data loss updating "nodefeaturediscoveries.nfd.openshift.io"')),
    "second group": (GPU_NODE, _second_group),
    "orphan": (
        GPU_NODE,
        _subscription_says("ResolutionFailed", "nfd.4.20.0 exists and is not referenced by a subscription"),
    ),
    "no catalog": (GPU_NODE, _subscription_says("ResolutionFailed", "no operators found from catalog")),
    "Argo": (GPU_NODE, _argo),
    "automatic": (
        GPU_NODE,
        lambda lab: lab.patch(lab.one("Subscription", "gpu"), spec={"installPlanApproval": "Automatic"}),
    ),
    "reconcile": (GPU_NODE, _reconcile_fails),
    "no policy": (GPU_NODE, _all(_no_policy, NO_GPU)),
    "second policy": (GPU_NODE, _second_policy),
    "no NFD": (PLAIN_NODE, _no_nfd_labels),
    "device in the label": (PLAIN_NODE, _labels({f"{PREFIX}pci-10de_2237.present": "true"}, PLAIN_NODE)),
    "no card": (PLAIN_NODE, _all()),
    "old OS label": (GPU_NODE, _labels({f"{PREFIX}system-os_release.OSTREE_VERSION": "418.94.202501221327-0"})),
    "taint": (
        GPU_NODE,
        lambda lab: _node(lab, spec={"taints": [{"key": "nvidia.com/gpu.product", "effect": "NoSchedule"}]}),
    ),
    "opted out": (GPU_NODE, _labels({"nvidia.com/gpu.deploy.operands": "false"})),
    "class without image": (GPU_NODE, _all(_BY_CLASSES, _driver_without_image)),
    "no class": (GPU_NODE, _BY_CLASSES),
    "version alone": (GPU_NODE, _policy(driver={"version": "580.95.05"})),
    "image name": (GPU_NODE, operand("", "InvalidImageName", 'Failed to apply default image tag "/:580.95.05-rhcos"')),
    "OKD": (GPU_NODE, _pull('Back-off pulling image "nvcr.io/nvidia/driver:550.90.07-scos4.17": manifest unknown')),
    "no mirror": (GPU_NODE, _pull('Back-off pulling image "nvcr.io/nvidia/driver@sha256:ab"')),
    "Secure Boot": (GPU_NODE, operand("The module is not signed by a key that is trusted by the kernel")),
    "BAR": (GPU_NODE, operand("NVRM: This PCI I/O region assigned to your NVIDIA device is invalid:")),
    "V100": (GPU_NODE, _all(_labels({"nvidia.com/gpu.product": "Tesla-V100-PCIE-32GB"}), _policy(driver=_DRIVER_595))),
    "legacy card": (
        GPU_NODE,
        operand("NVRM: installed in this system is supported through the NVIDIA 580.xx Legacy drivers"),
    ),
    "RDMA": (GPU_NODE, _all(_policy(driver={"rdma": {"enabled": True}}), NO_GPU)),
    "upgrade": (GPU_NODE, _labels({"nvidia.com/gpu-driver-upgrade-state": "upgrade-required"})),
    "modules in use": (GPU_NODE, operand("Could not unload NVIDIA driver kernel modules, driver is in use")),
    "blacklist": (GPU_NODE, _amd_blacklist),
    "AMD build": (PLAIN_NODE, _all(_AMD_CARD, _AMD_BUILD)),
    "crun": (
        GPU_NODE,
        operand("", "CreateContainerError", "error executing hook `/usr/bin/nvidia-container-runtime-hook`"),
    ),
    "MIG": (GPU_NODE, operand("invalid MIG configuration: device 0 has no MIG devices configured")),
    "HGX": (GPU_NODE, operand("Failed to allocate device vector A (error code system not yet initialized)!")),
    "Xid": (GPU_NODE, operand("NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.")),
    "new error": (GPU_NODE, operand("something that nobody has seen")),
    "bad card": (GPU_NODE, _offering("1", "2")),
    "no plugin": (GPU_NODE, NO_GPU),
    "rejected": (GPU_NODE, _pod("job", "team", {"phase": "Failed", "reason": "UnexpectedAdmissionError"})),
    "notebook": (
        GPU_NODE,
        _all(_policy(toolkit={"env": None}), _pod("notebook", "team", {"phase": "Running"}, runtimeClassName="nvidia")),
    ),
    "wrong mix": (GPU_NODE, _policy(devicePlugin={"env": [{"name": STRATEGY, "value": "volume-mounts"}]})),
    "refused by the toolkit": (
        GPU_NODE,
        _all(
            _policy(toolkit={"env": [{"name": ACCEPT_VARIABLE, "value": "false"}]}),
            _pod(
                "job",
                "team",
                {**_waiting("CrashLoopBackOff"), "phase": "Running"},
                runtimeClassName="nvidia",
                containers=[{"name": "main", "image": "cuda", "env": [{"name": VARIABLE, "value": "all"}]}],
            ),
        ),
    ),
}
