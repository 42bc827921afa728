"""Waits for the lab to come to rest, so that a test does not race a stand-in or one of the API server's caches."""

from lab import crds
from lab.api import ApiFailure, path_of
from lab.sandbox import wait_until
from lab.standins.base import is_ready, labels_of, name_of
from lab.standins.machine_config import files_on
from lab.standins.nvidia_drivers import REVISION, STATE


def skip_crd_delay(api):
    """The API server holds each create for 2 s while its CRD is under 5 s old, to let other API servers catch up."""
    long_ago = "2020-01-01T00:00:00Z"
    for crd in api.list("CustomResourceDefinition"):
        conditions = crd["status"].get("conditions") or []
        # The conditions of one that is not established yet are still being written.
        since = [c["lastTransitionTime"] for c in conditions if (c["type"], c["status"]) == ("Established", "True")]
        if since not in ([], [long_ago]):
            api.set_status(crd, {"conditions": [c | {"lastTransitionTime": long_ago} for c in conditions]})


def install_crds(api, definitions):
    crds.install(api, definitions)
    skip_crd_delay(api)


def has_rolled_out(daemon_set):
    status = daemon_set["status"]
    counts = {status.get(key, 0) for key in ("desiredNumberScheduled", "updatedNumberScheduled", "numberReady")}
    return status.get("observedGeneration") == daemon_set["metadata"]["generation"] and len(counts) == 1


def _driver_revision(pod):
    return pod["metadata"].get("annotations", {}).get(REVISION)


def wait_for_operands(cluster, namespace="nvidia-gpu-operator"):
    """Until every pod of the GPU Operator is current and ready, and no node is in a driver upgrade."""

    def at_rest():
        sets, pods = (cluster.api.list(kind, namespace) for kind in ("DaemonSet", "Pod"))
        wanted = {_driver_revision(each["spec"]["template"]) for each in sets}
        nodes = [node for node in cluster.api.list("Node") if labels_of(node).get("nvidia.com/gpu.present") == "true"]
        return (
            all(map(has_rolled_out, sets))
            and all(is_ready(pod) and _driver_revision(pod) in wanted for pod in pods)
            and all(labels_of(node).get(STATE, "upgrade-done") == "upgrade-done" for node in nodes)
            and cluster.api.list("ClusterPolicy")[0].get("status", {}).get("state") == "ready"
        )

    wait_until(at_rest, "the GPU Operator to come to rest", 120)


def wait_for_pools(cluster):
    """Until every node has a config and is counted, and every pool is up to date."""

    def is_updated(pool):
        status = pool.get("status", {})
        holding = [c["type"] for c in status.get("conditions", []) if c["status"] == "True"]
        return holding == ["Updated"] and status["observedGeneration"] == pool["metadata"]["generation"]

    def at_rest():
        nodes, pools = cluster.api.list("Node"), cluster.api.list("MachineConfigPool")
        return (
            all(map(is_updated, pools))
            and sum(pool["status"]["machineCount"] for pool in pools) == len(nodes)
            and all(files_on(cluster.api, name_of(node)) for node in nodes)
        )

    wait_until(at_rest, "the pools to come to rest", 120)


def kubelet_answers(cluster, node):
    try:
        return bool(cluster.api.request("GET", f"{path_of('Node', node)}/proxy/healthz"))
    except ApiFailure:
        return False
