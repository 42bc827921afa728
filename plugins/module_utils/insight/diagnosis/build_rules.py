"""What NVIDIA's driver is built with: the Driver Toolkit or, failing that, an entitlement."""

from __future__ import annotations

from collections.abc import Iterator

from ...kube.kinds import DAEMON_SET, IMAGE_STREAM
from ...kube.objects import dig, full_name, labels_of, name_of, timestamp
from ...stack.entitlement.operations import entitlement_info
from ...stack.entitlement.toolkit import OS_BUILD, builds_nvidia_driver, toolkit_tags
from .known_errors import TAG_REMEDY
from .rule import Symptom, rule
from .snapshot import Snapshot
from .witnesses import fails_after_driver


@rule("driver", TAG_REMEDY)
def driver_toolkit_tag_missing(snapshot: Snapshot) -> Iterator[Symptom]:
    past = {name for name in snapshot.names if fails_after_driver(snapshot, name)}
    is_past = bool(past) and past == set(snapshot.names)
    for item in () if is_past else snapshot.held(DAEMON_SET, snapshot.stack.operand_namespace):
        if labels_of(item).get("openshift.driver-toolkit.rhcos-image-missing") == "true":
            yield Symptom(
                f"DaemonSet {full_name(item)}",
                "it has no Driver Toolkit image, and tries an entitled build",
                vendor="nvidia",
            )
    driver = dig(snapshot.stack.policy, "spec", "driver", default={})
    builds = driver.get("enabled", True) and not driver.get("usePrecompiled")
    lacking = [node for node in snapshot.nodes if builds_nvidia_driver(node) and snapshot.offers_no_gpu(name_of(node))]
    lacking = [node for node in lacking if snapshot.vm_workload(node) != "vm-passthrough" and name_of(node) not in past]
    stream = snapshot.cluster.get(IMAGE_STREAM, "driver-toolkit", "openshift") if builds and lacking else None
    tags = toolkit_tags(stream)
    for node in lacking if stream else ():
        if (build := labels_of(node).get(OS_BUILD)) and build not in tags:
            yield Symptom("ImageStream openshift/driver-toolkit", f"it has no tag {build}", name_of(node))


@rule(
    "driver",
    "Renew it with entitlement_certificate. Until then no driver can be built after a reboot.",
    is_indirect=True,
)
def entitlement_expired(snapshot: Snapshot) -> Iterator[Symptom]:
    if not (names := [name_of(node) for node in snapshot.nodes_of("nvidia") if not snapshot.vm_workload(node)]):
        return
    nothing_given = dict.fromkeys(("certificate", "key", "content", "from_cluster"))
    found = entitlement_info(snapshot.cluster, {**nothing_given, "nodes": names, "warn_days": 0})
    for node in found["nodes"] if found["needed"] else ():
        certificate = node["certificate"]
        if certificate and not certificate["valid"] and certificate["expires"] <= timestamp(snapshot.now):
            yield Symptom(
                f"Node {node['name']}", f"its entitlement expired on {node['certificate']['expires']}", node["name"]
            )


RULES = (driver_toolkit_tag_missing, entitlement_expired)
