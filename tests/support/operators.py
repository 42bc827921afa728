"""A cluster on which the GPU Operator runs, brought about by the collection's own modules."""

from concurrent.futures import ThreadPoolExecutor

from lab.api import manifest
from lab.catalog import GPU_OPERATOR
from lab.hardware import profile
from lab.nodes import record_devices
from lab.sandbox import wait_until
from lab.scenarios import STANDINS
from lab.standins.nfd import PREFIX
from tests.support.running import run_module, succeeds
from tests.support.settling import skip_crd_delay, wait_for_operands

NAMESPACE = "nvidia-gpu-operator"


def install(cluster, package, namespace, **options):
    result = run_module("olm_operator", {"package": package, "namespace": namespace, **options}, cluster=cluster)
    skip_crd_delay(cluster.api)
    return succeeds(result)


def with_gpu_operator(cluster, cards_by_node, tenancy="protect", spec=None, **options):
    """Returns once these nodes offer their cards and the operator is at rest. With a `spec` it does not wait."""
    for node, cards in cards_by_node.items():
        record_devices(cluster.sandbox.folder, node, [device for card in cards for device in profile(card).devices])
    cluster.start_standins(*STANDINS)
    with ThreadPoolExecutor() as threads:
        installing = threads.submit(install, cluster, GPU_OPERATOR, NAMESPACE, **options)
        example = install(cluster, "nfd", "openshift-nfd")["examples"]["NodeFeatureDiscovery"]
        succeeds(run_module("_nfd_config", {"example": example}, cluster=cluster))
    examples = installing.result()["examples"]
    succeeds(
        run_module(
            "_nvidia_config", {"examples": examples, "spec": spec or {}, "tenancy": {"mode": tenancy}}, cluster=cluster
        )
    )
    if cards_by_node and not spec:
        wait_for_gpus(cluster, {node: len(cards) for node, cards in cards_by_node.items()})
    return cluster


def join_later(cluster, name, *cards):
    """A node that joins while no playbook runs. Returns its labels once NFD has written them."""
    record_devices(cluster.sandbox.folder, name, [device for card in cards for device in profile(card).devices])
    cluster.add_node(name, f"192.0.2.{200 + len(cluster.api.list('Node'))}")
    wait_until(lambda: any(label.startswith(PREFIX) for label in labels_on(cluster, name)), f"NFD's labels on {name}")
    return labels_on(cluster, name)


def labels_on(cluster, name):
    return cluster.api.get("Node", name)["metadata"]["labels"]


def wait_for_gpus(cluster, counts):
    nodes = wait(cluster, counts)
    assert all(node["ok"] for node in nodes.values()), nodes
    wait_for_operands(cluster)


def offered(cluster, name):
    return cluster.api.get("Node", name)["status"]["allocatable"].get("nvidia.com/gpu")


def wait(cluster, counts, **options):
    """gpu_node_wait's result, by node."""
    nodes = [{"name": name, "gpu_count": count} for name, count in counts.items()]
    result = succeeds(run_module("_gpu_node_wait", {"nodes": nodes, "wait_timeout": 180, **options}, cluster=cluster))
    return {node["name"]: node for node in result["nodes"]}


def start_gpu_pod(cluster, name, node, volumes=(), owner=None, **labels):
    """`owner` is any object. It counts as the pod's controller, and makes no new pod."""
    container = {"name": "train", "image": "train", "resources": {"limits": {"nvidia.com/gpu": "1"}}}
    spec = {"nodeName": node, "containers": [container], "volumes": volumes}
    metadata = {"labels": labels}
    if owner:
        identity = {key: owner["metadata"][key] for key in ("name", "uid")}
        metadata["ownerReferences"] = [{"apiVersion": "v1", "kind": owner["kind"], "controller": True, **identity}]
    return cluster.api.create(manifest("Pod", name, "default", metadata, spec=spec))


def plan_and_run(cluster, module, arguments):
    """The run's result, once the plan has written nothing and listed the same."""
    writes = len(cluster.writes())
    plan = succeeds(run_module(module, arguments, cluster=cluster, check=True))
    assert len(cluster.writes()) == writes
    run = succeeds(run_module(module, arguments, cluster=cluster))
    for key in ("changed", "written", "restarts", "rebooted", "gpu_pods"):
        assert plan.get(key) == run.get(key), key
    return run
