"""What the collection reads of DRA, against what the real scheduler, quota admission and `oc adm drain` do."""

import json
import subprocess
from collections import defaultdict

import pytest
import yaml

from benchmarks.drains.differential import DRAIN
from lab import paths
from lab.ansible_env import ansible_environment
from lab.api import ApiFailure, manifest
from lab.sandbox import wait_until
from lab.standins.base import is_ready, name_of
from plugins.module_utils.consent import Consent
from plugins.module_utils.gpu.dra import DraGpus
from plugins.module_utils.gpu.pods import gpu_users_on
from plugins.module_utils.kube.client import Cluster
from plugins.module_utils.kube.connection import Connection
from plugins.module_utils.kube.dra.cel import selects
from plugins.module_utils.machines.machine_sets.scale_down import ScaleDown
from plugins.module_utils.stack.tenancy import quotas
from plugins.module_utils.stack.tenancy.gpu_stack import GpuStack
from plugins.module_utils.stack.tenancy.impact import NewRules, assess_impact
from plugins.module_utils.stack.tenancy.request import GuardOptions
from plugins.plugin_utils.report.discovery import discovery_rows
from tests.support import dra
from tests.support.access import token_with, wait_for_right
from tests.support.dra import L40S, MIG, NVIDIA, gpu, request, selectors
from tests.support.running import run_module, succeeds
from tests.support.settling import wait_for_pools

OWN = "device.attributes['gpu.nvidia.com']"
MAIN = {"name": "main", "image": "app", "resources": {"claims": [{"name": "gpu"}]}}
FROM_TEMPLATE = {"resourceClaimTemplateName": "gpu"}
CARDS = {"compute-0": [gpu(0), gpu(1), dra.vfio(0), dra.vfio(1)], "compute-1": [gpu(0, L40S), gpu(1, L40S)]}


@pytest.fixture(scope="module")
def with_slices(openshift):
    """Two H100 on compute-0, two L40S on compute-1, and on compute-2 a device that is no GPU."""
    api = openshift.api
    slices = [dra.resource_slice(node, devices) for node, devices in CARDS.items()]
    for item in (*dra.device_classes(), *slices, dra.compute_domain_slice("compute-2")):
        api.create(item)
    for node in CARDS:
        api.patch(manifest("Node", node), {"metadata": {"labels": {"nvidia.com/gpu.present": "true"}}})
    for item in yaml.safe_load_all((paths.CHECKOUT / "rbac/plan.yml").read_text()):
        api.ensure(item)
    rule = {"apiGroups": ["resource.k8s.io"], "resources": ["resourceslices"], "verbs": ["list"]}
    wait_for_right(openshift, "gpufleet", "gpufleet-plan", rule)
    api.create(manifest("Namespace", "team"))
    wait_until(lambda: api.get("ServiceAccount", "default", "team"), "a service account")
    openshift.start_standins("pods", "machine_config")
    wait_for_pools(openshift)
    return openshift


@pytest.fixture
def cluster(with_slices):
    yield with_slices
    api = with_slices.api

    def is_empty():
        kinds = ("ReplicaSet", "PodDisruptionBudget", "Pod", "ResourceClaim", "ResourceClaimTemplate", "ResourceQuota")
        left = [item for kind in kinds for item in api.list(kind, "team")]
        for item in left:
            api.delete(item, gracePeriodSeconds=0)
        return not left

    wait_until(is_empty, "the team's objects to go")
    api.patch(manifest("Node", "compute-0"), {"spec": {"unschedulable": False}})


def read(cluster, module, token=None, **arguments):
    """With the plan's account, unless another is given."""
    account = {"api_key": token or cluster.token("gpufleet", "gpufleet-plan"), "ca_cert": cluster.authority.certificate}
    return succeeds(run_module(module, {"host": cluster.url, **account, **arguments}, check=True))


def client(cluster):
    return Cluster(Connection({"kubeconfig": str(cluster.kubeconfig)}))


def claiming(**source):
    return {"containers": [MAIN], "resourceClaims": [{"name": "gpu", **source}]}


def is_unschedulable(pod):
    return any(own.get("reason") == "Unschedulable" for own in pod["status"].get("conditions", ()))


def start_pod(cluster, name, claim):
    """Its node, or None if the scheduler finds none."""
    cluster.api.create(manifest("Pod", name, "team", spec=claiming(resourceClaimName=claim)))
    wait_until(lambda: is_ready(pod := cluster.api.get("Pod", name, "team")) or is_unschedulable(pod), name)
    return cluster.api.get("Pod", name, "team")["spec"].get("nodeName")


def start_model(cluster, source, template, allowed=1):
    """Two pods on compute-0 under a budget."""
    api, selector = cluster.api, {"matchLabels": {"app": "model"}}
    api.create(template)
    elsewhere = dra.resource_slice("compute-1", CARDS["compute-1"])
    api.delete(elsewhere)
    pod = {"metadata": {"labels": selector["matchLabels"]}, "spec": claiming(**source)}
    api.create(manifest("PodDisruptionBudget", "model", "team", spec={"selector": selector, "maxUnavailable": allowed}))
    api.create(manifest("ReplicaSet", "model", "team", spec={"replicas": 2, "selector": selector, "template": pod}))
    wait_until(lambda: api.get("PodDisruptionBudget", "model", "team")["status"]["currentHealthy"] == 2, "the model")
    api.create(elsewhere)
    assert nodes_of_model(cluster) == ["compute-0"] * 2


def nodes_of_model(cluster):
    pods = (pod for pod in cluster.api.list("Pod", "team") if "deletionTimestamp" not in pod["metadata"])
    return sorted(pod["spec"].get("nodeName", "") for pod in pods)


def forecast(cluster):
    [node] = read(cluster, "drain_info", nodes=["compute-0"])["nodes"]
    return (node["verdict"], *(blocker["reason"] for blocker in node["blockers"]))


def drain_command(cluster):
    return [str(paths.kubernetes_bin("1.34") / "oc"), f"--kubeconfig={cluster.kubeconfig}", *DRAIN, "compute-0"]


def assert_drain_hangs(cluster):
    """It is refused again after the scheduler has found no node for the first pod's replacement."""

    def is_stuck():
        pods = cluster.api.list("Pod", "team")
        return len(pods) == 2 and any(map(is_unschedulable, pods))

    with subprocess.Popen(drain_command(cluster), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as oc:
        try:
            refusals = (line for line in oc.stderr if "disruption budget" in line)
            wait_until(is_stuck, "an unschedulable replacement")
            assert next(refusals) and next(refusals)
            assert oc.poll() is None and is_stuck() and nodes_of_model(cluster) == ["", "compute-0"]
        finally:
            oc.kill()


def test_a_claim_that_fits_nowhere_else_blocks_the_forecast_and_the_drain(cluster):
    large = selectors("device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('60Gi')) >= 0")
    start_model(cluster, FROM_TEMPLATE, dra.claim_template("team", "gpu", request(selectors=large)))
    assert forecast(cluster) == ("blocked", "no-device")
    assert_drain_hangs(cluster)


def test_a_claim_that_fits_elsewhere_is_drainable_and_is_drained(cluster):
    choices = [{"name": "slice", "deviceClassName": MIG}, {"name": "card", "deviceClassName": NVIDIA}]
    start_model(cluster, FROM_TEMPLATE, dra.claim_template("team", "gpu", {"name": "gpu", "firstAvailable": choices}))
    assert forecast(cluster) == ("drainable",)
    subprocess.run(drain_command(cluster), check=True, capture_output=True, timeout=180)
    wait_until(lambda: nodes_of_model(cluster) == ["compute-1"] * 2, "both pods on the other node")


def test_a_shared_claim_holds_its_pods_on_their_node(cluster):
    start_model(cluster, {"resourceClaimName": "gpu"}, dra.claim("team", "gpu"))
    assert forecast(cluster) == ("blocked", "shared-claim")
    assert_drain_hangs(cluster)


def test_a_shared_claim_moves_when_its_pods_may_leave_together(cluster):
    start_model(cluster, {"resourceClaimName": "gpu"}, dra.claim("team", "gpu"), allowed=2)
    [node] = read(cluster, "drain_info", nodes=["compute-0"])["nodes"]
    assert (node["verdict"], {warning["reason"] for warning in node["warnings"]}) == ("drainable", {"gpu-job"})
    subprocess.run(drain_command(cluster), check=True, capture_output=True, timeout=180)
    wait_until(lambda: nodes_of_model(cluster) == ["compute-1"] * 2, "both pods on the other node")


def test_selectors_match_the_devices_that_the_scheduler_finds(cluster):
    expressions = [
        f"{OWN}.productName.lowerAscii().matches('^.*l40s.*$')",
        f"!({OWN}.architecture in ['Hopper', 'Ada Lovelace'])",
        f"{OWN}.cudaComputeCapability.isGreaterThan(semver('8.10.0'))",
        f"{OWN}.driverVersion.major() < 580 || {OWN}['brand'] != \"Nvidia\"",
        f"!has({OWN}.profile) && {OWN}.productName.endsWith('L40S') == true",
        "device.capacity['gpu.nvidia.com'].memory == quantity('83516416Ki')",
        "'pciBusID' in device.attributes['example.com']",
    ]
    devices = DraGpus.of(client(cluster))
    for number, expression in enumerate(expressions):
        answers = {node: selects([expression], devices.on(node)[0]) for node in CARDS}
        cluster.api.create(dra.claim("team", f"c{number}", request(selectors=selectors(expression))))
        node = start_pod(cluster, f"p{number}", f"c{number}")
        assert answers == {name: name == node for name in CARDS}, expression


def use_an_h100(cluster):
    """Two pods share one card of compute-0."""
    cluster.api.create(dra.claim("team", "gpu", request(selectors=selectors(f"{OWN}.architecture == 'Hopper'"))))
    assert [start_pod(cluster, name, "gpu") for name in ("one", "two")] == ["compute-0"] * 2


def test_every_reader_sees_the_gpu_that_a_claim_holds(cluster):
    use_an_h100(cluster)
    result = read(cluster, "gpu_cluster_info")
    assert [(n["name"], n["model"], n["physical_count"], n["requested"], n["free"]) for n in result["nodes"]] == [
        ("compute-0", "H100-80GB-HBM3", 2, {NVIDIA: 1}, {NVIDIA: 1}),
        ("compute-1", "L40S", 2, {NVIDIA: 0}, {NVIDIA: 2}),
    ]
    best = result["best"]
    assert (best["allocation"], best["memory_mib"], best["driver_version"]) == ("dra", 81559, "580.65.06")
    assert {"device": NVIDIA, "used": 1, "free": 1, "note": "DRA"}.items() <= discovery_rows(result, {})[0].items()
    api = client(cluster)
    assert list(map(name_of, gpu_users_on(api, "compute-0", DraGpus.of(api)))) == ["one", "two"]
    upgrade = read(cluster, "cluster_upgrade_info", version="4.22")
    assert upgrade["gpu_pods"] == ["team/one", "team/two"]
    assert upgrade["capacity"] == [{"resource": NVIDIA, "allocatable": 4, "lowest": 2, "lowest_while_drivers_build": 0}]


def test_the_inventory_has_the_claimed_gpus(cluster, tmp_path):
    use_an_h100(cluster)
    source = tmp_path / "cluster.yml"
    settings = {"plugin": "gpufleet.openshift.gpu_nodes", "kubeconfig": str(cluster.kubeconfig), "usage": True}
    source.write_text(yaml.safe_dump(settings))
    command = ["ansible-inventory", "-i", source, "--host", "compute-0"]
    ran = subprocess.run(command, env=ansible_environment(), capture_output=True, text=True, check=True, input="")
    assert {"gpu_physical_count": 2, "gpu_free": {NVIDIA: 1}}.items() <= json.loads(ran.stdout).items()


def test_pods_with_claims_are_among_those_that_a_taint_or_a_quota_affects(cluster):
    use_an_h100(cluster)
    rules = NewRules(taints=["compute-0"], quotas={"team": {NVIDIA: 0}})
    affected = assess_impact(client(cluster), GpuStack.read(client(cluster)), rules).affected
    assert [own["reason"].partition(": ")[2] for own in affected if own["pod"] == "team/one"] == [
        "it does not tolerate nvidia.com/gpu",
        "its namespace uses 1 gpu.nvidia.com, and gets 0",
    ]


def test_a_set_gives_up_the_node_whose_gpus_no_claim_holds(cluster):
    use_an_h100(cluster)
    for number in range(3):
        spec = {"nodeName": "compute-1", "containers": [{"name": "main", "image": "app"}]}
        cluster.api.create(manifest("Pod", f"web-{number}", "team", spec=spec))
    nodes = {name_of(node): node for node in cluster.api.list("Node")}
    machines = [manifest("Machine", name, status={"nodeRef": {"name": name}}) for name in CARDS]
    chosen, _costs = ScaleDown(client(cluster), nodes, Consent(everywhere=True)).choose(machines, 1, [])
    assert list(map(name_of, chosen)) == ["compute-1"]


@pytest.mark.parametrize("also", [[], ["resourceslices"]])
def test_what_may_not_be_read_is_unknown(cluster, also):
    use_an_h100(cluster)
    rule = {"apiGroups": ["", "resource.k8s.io"], "resources": ["nodes", "pods", *also], "verbs": ["list"]}
    result = read(cluster, "gpu_cluster_info", token_with(cluster, [rule]))
    node, row = result["nodes"][0], discovery_rows(result, {})[0]
    assert node["free"] == ({NVIDIA: None} if also else {}) and "is unknown" in node["warnings"][0]
    assert row.get("used", "unknown") == "unknown" and "offers no GPU" not in row["note"]


def test_a_quota_holds_back_claims_of_every_gpu_class_and_the_audit_counts_as_it_does(cluster):
    api, anything = cluster.api, dra.device_class("anything", "device.driver != 'compute-domain.nvidia.com'")
    api.ensure(anything)

    def limits(gpus):
        asked = [{"namespaces": ["team"], "selector": "", "gpus": gpus}]
        options = GuardOptions.read(defaultdict(lambda: None, quotas=asked))
        return quotas.wanted_limits(
            client(cluster), api.list("Namespace"), options, [], [], DraGpus.of(client(cluster))
        )["team"]

    assert limits({"nvidia.com/gpu": 2}) == {"nvidia.com/gpu": 2, NVIDIA: 2, "anything": 2}
    assert limits({NVIDIA: 2, "anything.deviceclass.resource.k8s.io/devices": 3}) == {NVIDIA: 2, "anything": 3}
    assert limits({"amd.com/gpu": 1}) == {"amd.com/gpu": 1, dra.AMD: 1}
    assert limits(2) == dict.fromkeys((NVIDIA, MIG, "vfio.gpu.nvidia.com", dra.AMD, "anything"), 2)
    api.create(quotas.manifest("team", limits(2)))
    wait_until(lambda: api.get("ResourceQuota", quotas.NAME, "team")["status"].get("used"), "the quota")
    use_an_h100(cluster)
    api.create(dra.claim("team", "waiting", request("anything", count=2)))
    with pytest.raises(ApiFailure, match="exceeded quota"):
        api.create(dra.claim("team", "more", request(count=2)))
    audit = read(cluster, "gpu_tenancy_info", namespaces=["team"], wanted_count=2)
    used = api.get("ResourceQuota", quotas.NAME, "team")["status"]["used"]
    assert audit["namespaces"][0]["used"] == {key.partition(".deviceclass")[0]: int(n) for key, n in used.items()}
    assert audit["fit_reason"] == "2 gpu.nvidia.com do not fit: the quota leaves 1"
    assert read(cluster, "gpu_tenancy_info", wanted_count=4)["fit_reason"].endswith("the nodes have 3 free")
