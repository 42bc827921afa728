"""What NVIDIA's driver is built with: the Driver Toolkit or, failing that, an entitlement."""

from __future__ import annotations

from collections.abc import Iterator

from ...kube.kinds import DAEMON_SET, IMAGE_STREAM
from ...kube.objects import full_name, labels_of, name_of
from ...stack.entitlement.operations import entitlement_info
from ...stack.entitlement.toolkit import OS_BUILD, builds_nvidia_driver, toolkit_tags
from .rule import Symptom, log_rule, rule
from .snapshot import Snapshot


@rule("driver", "Finish the node's update. The tags are in `oc -n openshift describe imagestream driver-toolkit`.")
def driver_toolkit_tag_missing(snapshot: Snapshot) -> Iterator[Symptom]:
    for item in snapshot.all(DAEMON_SET, snapshot.stack.operand_namespace):
        if labels_of(item).get("openshift.driver-toolkit.rhcos-image-missing") == "true":
            yield Symptom(
                f"DaemonSet {full_name(item)}",
                "it has no Driver Toolkit image, and tries an entitled build",
                vendor="nvidia",
            )
    stream = snapshot.cluster.get(IMAGE_STREAM, "driver-toolkit", "openshift")
    tags = toolkit_tags(stream)
    for node in filter(builds_nvidia_driver, snapshot.nodes if stream else ()):
        if (build := labels_of(node).get(OS_BUILD)) and build not in tags and snapshot.offers_no_gpu(name_of(node)):
            yield Symptom("ImageStream openshift/driver-toolkit", f"it has no tag {build}", name_of(node))


@rule("driver", "Renew it with entitlement_certificate. Until then no driver can be built after a reboot.")
def entitlement_expired(snapshot: Snapshot) -> Iterator[Symptom]:
    if not (names := [name_of(node) for node in snapshot.nodes_of("nvidia")]):
        return
    nothing_given = dict.fromkeys(("certificate", "key", "content", "from_cluster"))
    found = entitlement_info(snapshot.cluster, {**nothing_given, "nodes": names, "warn_days": 0})
    for node in found["nodes"] if found["needed"] else ():
        if node["certificate"] and not node["certificate"]["valid"]:
            yield Symptom(
                f"Node {node['name']}", f"its entitlement expired on {node['certificate']['expires']}", node["name"]
            )


RULES = (
    driver_toolkit_tag_missing,
    log_rule(
        "driver-toolkit-broken",
        "driver",
        r"broken driver toolkit detected",
        "Update to the next patch release of OpenShift, whose Driver Toolkit works.",
    ),
    entitlement_expired,
    log_rule(
        "entitlement-refused",
        "driver",
        r"Status code: 403|Failed to download metadata for repo",
        "The node's entitlement is missing, expired or revoked. Give a valid one, or repair the Driver Toolkit.",
    ),
    log_rule(
        "entitlement-lacks-repository",
        "driver",
        r"Unable to find a match: kernel-",
        "The entitlement is older than this release's repositories. Have it issued again.",
    ),
)
