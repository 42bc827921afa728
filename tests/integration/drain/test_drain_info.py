"""`drain_info` on a real control plane."""

import pytest

from lab import legacy_workloads
from lab.api import manifest, timestamp
from lab.sandbox import wait_until
from tests.support.access import token_with
from tests.support.running import failure_of, run_module, succeeds
from tests.support.settling import wait_for_pools

READ = {"verbs": ["list"], "apiGroups": ["", "policy", "apps", "ceph.rook.io"]}


@pytest.fixture(scope="module")
def with_workloads(openshift):
    """Two OSDs on compute-0 and one on compute-1; two web pods that can run only on compute-2."""
    api = openshift.api
    legacy_workloads.install_ceph(api, ["compute-0", "compute-0", "compute-1"])
    selector = {"matchLabels": {"app": "web"}}
    pod = {"nodeSelector": {"kubernetes.io/hostname": "compute-2"}, "containers": [{"name": "main", "image": "app"}]}
    template = {"metadata": {"labels": selector["matchLabels"]}, "spec": pod}
    api.create(
        manifest("Deployment", "web", "default", spec={"replicas": 2, "selector": selector, "template": template})
    )
    openshift.start_standins("pods", "machine_config", "rook")
    return openshift


@pytest.fixture
def cluster(with_workloads):
    """At rest, and with a budget for the web pods."""
    api, rule = with_workloads.api, {"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": 1}
    api.ensure(manifest("PodDisruptionBudget", "web", "default", spec=rule))
    legacy_workloads.wait_until_healthy(api, osds=3)
    wait_for_pools(with_workloads)
    wait_until(lambda: api.get("PodDisruptionBudget", "web", "default")["status"]["disruptionsAllowed"], "the web pods")
    return with_workloads


def info(cluster, **arguments):
    return run_module("drain_info", arguments, cluster=cluster)


def verdicts(result):
    return {node["name"]: node["verdict"] for node in succeeds(result)["nodes"]}


def limited(cluster, *resources):
    token = token_with(cluster, [{**READ, "resources": list(resources)}])
    return {"host": cluster.url, "api_key": token, "ca_cert": cluster.authority.certificate}


def test_a_pool_is_judged_in_its_order_and_nothing_is_written(cluster):
    writes = cluster.writes()
    result = info(cluster, pools=["Worker"])
    assert list(verdicts(result).items()) == [
        ("compute-0", "drainable"),
        ("compute-1", "drainable"),
        ("compute-2", "blocked"),
    ]
    [blocker] = result["nodes"][2]["blockers"]
    assert (result["safe"], blocker["reason"], blocker["budget"]) == (False, "node-selector", "default/web")
    assert blocker["pod"].startswith("default/web-")
    assert cluster.writes() == writes


def test_nodes_are_judged_alone_unless_more_is_said(cluster):
    selector = "kubernetes.io/hostname in (compute-0, compute-1)"
    assert succeeds(info(cluster, label_selector=selector))["safe"]
    assert "blocked" in verdicts(info(cluster, label_selector=selector, concurrent="2")).values()


def test_a_budget_that_counts_a_ready_pod_as_evicted_blocks_nothing_for_certain(cluster):
    api, labels = cluster.api, {"app": "cache"}
    api.create(manifest("Namespace", "cache"))
    wait_until(lambda: api.get("ServiceAccount", "default", "cache"), "a service account")
    for number in (1, 2):
        spec = {"nodeName": f"compute-{number}", "containers": [{"name": "main", "image": "app"}]}
        api.create(manifest("Pod", f"cache-{number}", "cache", {"labels": labels}, spec=spec))
    spec = {"selector": {"matchLabels": labels}, "minAvailable": 1}
    budget = manifest("PodDisruptionBudget", "cache", "cache", spec=spec)

    def counts(healthy):
        return api.get("PodDisruptionBudget", "cache", "cache")["status"]["currentHealthy"] == healthy

    api.create(budget)
    try:
        wait_until(lambda: counts(2), "both pods")
        assert verdicts(info(cluster, nodes=["compute-1"])) == {"compute-1": "drainable"}
        api.set_status(budget, {"disruptedPods": {"cache-2": timestamp()}})
        wait_until(lambda: counts(1), "the controller to leave the pod out")
        [node] = succeeds(info(cluster, nodes=["compute-1"]))["nodes"]
        assert (node["verdict"], node["blockers"][0]["reason"]) == ("unknown", "budget-stale")
    finally:
        for item in (budget, *api.list("Pod", "cache")):
            api.delete(item, gracePeriodSeconds=0)


def test_listing_is_enough_and_what_may_not_be_listed_is_unknown(cluster):
    enough = limited(cluster, "nodes", "pods", "poddisruptionbudgets", "replicasets", "resourcequotas", "cephclusters")
    assert verdicts(info(cluster, nodes=["compute-0"], **enough)) == {"compute-0": "drainable"}
    result = info(cluster, nodes=["compute-0"], **limited(cluster, "nodes", "pods"))
    assert (verdicts(result), result["safe"]) == ({"compute-0": "unknown"}, False)
    assert "may not list poddisruptionbudgets" in result["nodes"][0]["blockers"][0]["message"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"nodes": ["compute-0.ocp4.example.com"]}, "Did you mean compute-0?"),
        ({"pools": ["wroker"]}, "Did you mean worker"),
        ({"nodes": ["compute-0"], "pools": ["worker"]}, "only one of"),
        ({"concurrent": 0}, "concurrent must be"),
        ({"label_selector": "a in b"}, "unable to parse"),
    ],
)
def test_bad_input(cluster, arguments, said):
    assert said in failure_of(info(cluster, **arguments))


def test_the_rollout_that_rook_makes_possible_really_ends(cluster):
    cluster.api.delete(manifest("PodDisruptionBudget", "web", "default"))
    config = {"name": "99-worker-quiet", "pool": "worker", "kernel_arguments": ["quiet"]}
    result = succeeds(run_module("machine_config_rollout", {"configs": [config], "wait_timeout": 300}, cluster=cluster))
    assert result["rebooted"] == ["compute-0", "compute-1", "compute-2"]
