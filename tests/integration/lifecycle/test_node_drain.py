"""node_drain on a real API server, with its real Eviction API and budgets."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import crds
from lab.api import manifest
from lab.nodes import ready_condition
from lab.sandbox import wait_until
from plugins.module_utils.cluster import repair_record
from plugins.module_utils.insight.repair.taking_out import RepairDrain
from plugins.module_utils.kube.client import Cluster
from plugins.module_utils.kube.connection import Connection
from plugins.module_utils.machines.removal.node_drain import NodeDrain
from tests.integration.lifecycle.workloads import budget, is_cordoned, pod
from tests.support.access import token_with
from tests.support.running import run_module, succeeds
from tests.support.settling import install_crds

NOTE = "gpufleet.openshift/drain"
NUMBERS = itertools.count(100)


@pytest.fixture(scope="module")
def api(openshift):
    openshift.start_standins("pods")
    wait_until(lambda: openshift.api.get("ServiceAccount", "default", "default"), "the default service account")
    return openshift.api


@pytest.fixture
def new_node(openshift, api):
    def make():
        number = next(NUMBERS)
        return openshift.add_node(f"gpu-{number}", f"192.0.2.{number}")["metadata"]["name"]

    return make


@pytest.fixture
def drain(openshift):
    def run(*nodes, check=False, **options):
        nodes = [node if isinstance(node, dict) else {"name": node} for node in nodes]
        arguments = {"nodes": nodes, "purpose": "removal", "wait_timeout": 120, "discard_data": True, **options}
        arguments = {name: value for name, value in arguments.items() if value is not None}
        return succeeds(run_module("_node_drain", arguments, check=check, cluster=openshift))["nodes"]

    return run


def node_of(name):
    return manifest("Node", name)


def switch_off(api, name):
    api.set_status(node_of(name), {"conditions": [ready_condition(False)]})


def test_a_refused_pod_holds_up_no_other_and_goes_when_its_budget_allows(api, new_node, drain):
    node = new_node()
    pod(api, "a-guarded", node, "pair"), pod(api, "z-free", node)
    budget(api, "pair", 1, pods=1)
    with ThreadPoolExecutor() as pool:
        draining = pool.submit(drain, node, drain_check=False)
        wait_until(lambda: not api.get("Pod", "z-free", "default"), "the free pod to go")
        assert api.get("Pod", "a-guarded", "default") and is_cordoned(api, node)
        pod(api, "a-twin", "compute-0", "pair")
        [result] = draining.result()
    assert result["actions"] == ["cordon it", "evict default/z-free", "evict default/a-guarded"]
    assert drain(node)[0]["actions"] == []


def test_a_forecast_block_touches_nothing_and_the_other_node_is_drained(api, new_node, drain):
    blocked, free = new_node(), new_node()
    pod(api, "database", blocked), pod(api, "bystander", blocked), pod(api, "web", free)
    budget(api, "database", 1, pods=1)
    assert drain(blocked, free, check=True)[1]["actions"] == ["cordon it", "evict default/web"]
    assert not is_cordoned(api, free) and api.get("Pod", "web", "default")

    refused, drained, absent = drain(blocked, free.upper(), "never-was")
    assert not refused["ok"] and "default/database" in refused["reason"] and refused["actions"] == []
    assert api.get("Pod", "bystander", "default") and not is_cordoned(api, blocked)
    assert drained["ok"] and "has no controller" in drained["costs"][0] and not api.get("Pod", "web", "default")
    assert absent["ok"] and not absent["registered"]


def test_a_drain_that_runs_out_of_time_puts_each_cordon_back_as_it_was(api, new_node, drain):
    plain, cordoned = new_node(), new_node()
    api.patch(node_of(cordoned), {"spec": {"unschedulable": True}})
    pod(api, "quorum-1", plain, "quorum"), pod(api, "quorum-2", cordoned, "quorum")
    budget(api, "quorum", 2, pods=2)
    for result in drain(plain, cordoned, drain_check=False, wait_timeout=1):
        assert "may not evict default/quorum-" in result["reason"] and "default/quorum " in result["reason"] + " "
        assert NOTE not in api.get("Node", result["name"])["metadata"].get("annotations", {})
    assert not is_cordoned(api, plain) and is_cordoned(api, cordoned) and api.get("Pod", "quorum-1", "default")


def test_a_later_run_undoes_an_earlier_runs_cordon_but_not_one_that_a_person_has_set_since(api, new_node, drain):
    ours, theirs = new_node(), new_node()
    drain(ours, theirs)
    for unschedulable in (None, True):
        api.patch(node_of(theirs), {"spec": {"unschedulable": unschedulable}})
    pod(api, "late-1", ours, "late"), pod(api, "late-2", theirs, "late")
    budget(api, "late", 2, pods=2)
    assert [result["ok"] for result in drain(ours, theirs)] == [False, False]
    assert not is_cordoned(api, ours) and is_cordoned(api, theirs)


def test_a_node_is_deleted_only_when_drained_off_and_still_empty(api, new_node, drain):
    undrained, running, refilled, done = nodes = [new_node() for _ in range(4)]
    drain(running, refilled, done)
    pod(api, "intruder", refilled)
    for name in (undrained, refilled, done):
        switch_off(api, name)
    reasons = [result["reason"] for result in drain(*nodes, state="deleted", wait_timeout=1)]
    assert "has not been drained" in reasons[0] and "still Ready" in reasons[1] and "default/intruder" in reasons[2]
    assert [bool(api.get("Node", name)) for name in nodes] == [True, True, True, False]


def test_a_dead_nodes_pods_are_given_up_only_on_request(api, new_node, drain):
    node = new_node()
    switch_off(api, node)
    pod(api, "stranded", node)
    assert "node_remove_allow_not_ready" in drain(node)[0]["reason"] and not is_cordoned(api, node)
    assert drain(node, allow_not_ready=True)[0]["ok"]
    assert drain(node, state="deleted")[0]["ok"] and not api.get("Node", node)


def test_a_rebooted_node_is_uncordoned_only_once_it_is_back(api, new_node, drain):
    node = new_node()
    api.set_status(node_of(node), {"nodeInfo": {"bootID": "first"}})
    drain(node, purpose="maintenance")
    back = {"purpose": "maintenance", "state": "restored", "rebooted": True}
    assert "has not come back" in drain(node, **back, wait_timeout=0)[0]["reason"] and is_cordoned(api, node)
    api.set_status(node_of(node), {"nodeInfo": {"bootID": "second"}})
    assert drain(node, **back)[0]["actions"] == ["uncordon it"] and not is_cordoned(api, node)


def test_what_is_lost_with_the_node_is_listed(api, new_node, drain):
    node = new_node()
    pod(api, "osd-7", node, "rook-ceph-osd")
    volume(api, "scratch", {"local": {"path": "/mnt/scratch"}}, "kubernetes.io/hostname", [node])
    costs = " ".join(drain(node, check=True)[0]["costs"])
    assert "PersistentVolume scratch" in costs and "default/osd-7 is a Ceph OSD" in costs


def volume(api, name, source, key=None, values=(), claim="data"):
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], **source}
    spec["claimRef"] = claim and {"namespace": "default", "name": claim}
    if key:
        here = {"key": key, "operator": "In", "values": values}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}}
    api.create(manifest("PersistentVolume", name, spec=spec))


def owned_pod(api, name, node, volumes=(), namespace="default"):
    reference = {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Workflow",
        "name": name,
        "uid": name,
        "controller": True,
    }
    containers = [{"name": "main", "image": "registry.example.com/app"}]
    spec = {"nodeName": node, "containers": containers, "volumes": list(volumes)}
    wait_until(lambda: api.get("ServiceAccount", "default", namespace), "the default service account")
    api.create(manifest("Pod", name, namespace, {"ownerReferences": [reference]}, spec=spec))


@pytest.mark.parametrize("purpose", ["removal", "maintenance"])
def test_data_stops_a_drain_before_the_cordon_unless_that_node_consents(api, new_node, drain, purpose):
    stored, bare, scratch, mounted, harmless = nodes = [new_node() for _ in range(5)]
    hostname, local = "kubernetes.io/hostname", {"local": {"path": "/mnt/data"}}
    volume(api, f"pv-{stored}", {"csi": {"driver": "topolvm.io", "volumeHandle": stored}}, hostname, [stored])
    pod(api, f"on-{bare}", bare)
    owned_pod(api, f"on-{scratch}", scratch, [{"name": "checkpoints", "emptyDir": {}}])
    volume(api, f"pv-{mounted}", {"hostPath": {"path": "/srv"}}, claim=mounted)
    owned_pod(api, f"on-{mounted}", mounted, [{"name": "data", "persistentVolumeClaim": {"claimName": mounted}}])
    volume(api, f"free-{harmless}", local, hostname, [harmless], claim=None)
    volume(api, f"shared-{harmless}", local, hostname, [harmless, "compute-0"])
    owned_pod(api, f"on-{harmless}", harmless, [{"name": "shm", "emptyDir": {"medium": "Memory"}}])
    owned_pod(api, f"on-{harmless}", harmless, [{"name": "cache", "emptyDir": {}}], "kube-system")

    options = {"purpose": purpose, "drain_check": False}
    planned = drain(*nodes, check=True, discard_data=None, **options)
    causes = [f"pv-{stored}", f"on-{bare} has no controller", "emptyDir checkpoints", f"pv-{mounted}"]
    for result, cause in zip(planned[:4], causes, strict=True):
        assert cause in result["reason"] and "node_remove_discard_data" in result["reason"] and not result["actions"]
    consented = drain(*nodes, check=True, discard_data=[bare], **options)
    done = drain(*nodes, discard_data=[bare], **options)
    assert [result["actions"] for result in done] == [result["actions"] for result in consented]
    assert (
        [result["ok"] for result in done] == [is_cordoned(api, n) for n in nodes] == [False, True, False, False, True]
    )
    assert done[2] == planned[2] and api.get("Pod", f"on-{scratch}", "default")


def test_volumes_that_cannot_be_read_stop_a_drain(openshift, api, new_node, drain):
    node = new_node()
    token = token_with(openshift, [{"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["*"]}])
    connection = {"host": openshift.url, "api_key": token, "ca_cert": str(openshift.authority.certificate)}
    [result] = drain(node, purpose="maintenance", discard_data=None, **connection)
    assert "may not list persistentvolumes" in result["reason"] and not is_cordoned(api, node)


def install_owner(api, group, version, kind, **body):
    crd, plural = crds.own_crd("MachineConfig", [version]), f"{kind.lower()}s"
    crd["metadata"]["name"] = f"{plural}.{group}"
    crd["spec"] |= {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
    install_crds(api, [crd])
    owner = {"apiVersion": f"{group}/{version}", "kind": kind, "metadata": {"name": "owner"}, **body}
    api.request("POST", f"/apis/{group}/{version}/namespaces/openshift-machine-api/{plural}", owner)


def test_control_plane_nodes_and_those_that_the_cluster_manages_are_refused(api, new_node, drain):
    of_machine, of_host, annotated = new_node(), new_node(), new_node()
    install_owner(api, "machine.openshift.io", "v1beta1", "Machine", status={"nodeRef": {"name": of_machine}})
    install_owner(api, "metal3.io", "v1alpha1", "BareMetalHost", spec={"bootMACAddress": "B8:CE:F6:00:00:01"})
    api.patch(node_of(annotated), {"metadata": {"annotations": {"machine.openshift.io/machine": "capi/old"}}})
    nodes = ["control-0", of_machine, {"name": of_host, "mac": "b8-ce-f6-00-00-01"}, annotated]
    owners = [
        "control-plane",
        "Machine openshift-machine-api/owner",
        "BareMetalHost openshift-machine-api/owner",
        "capi/old",
    ]
    for state in ("drained", "deleted"):
        for result, owner in zip(drain(*nodes, state=state), owners, strict=True):
            assert owner in result["reason"] and not is_cordoned(api, result["name"])


@pytest.mark.parametrize(
    ("readable", "cause"), [([""], "It is unknown whether"), (["*"], 'cannot create resource "pods/eviction"')]
)
def test_missing_rights_are_named_and_leave_no_cordon(openshift, api, new_node, drain, readable, cause):
    node = new_node()
    pod(api, f"on-{node}", node)
    token = token_with(
        openshift, [{"apiGroups": readable, "resources": ["*"], "verbs": ["get", "list", "watch", "patch"]}]
    )
    connection = {"host": openshift.url, "api_key": token, "ca_cert": str(openshift.authority.certificate)}
    assert cause in drain(node, **connection)[0]["reason"] and not is_cordoned(api, node)


def test_a_daemon_sets_scratch_data_is_lost_only_to_a_removal(api, new_node, drain):
    node = new_node()
    api.ensure(manifest("Namespace", "nvidia-gpu-operator"))
    for namespace in ("default", "nvidia-gpu-operator"):
        wait_until(lambda namespace=namespace: api.get("ServiceAccount", "default", namespace), "the service account")
        spec = {
            "nodeSelector": {"kubernetes.io/hostname": node},
            "containers": [{"name": "main", "image": "registry.example.com/app"}],
            "volumes": [{"name": "spool", "emptyDir": {}}],
        }
        template = {"metadata": {"labels": {"app": "spooler"}}, "spec": spec}
        selector = {"matchLabels": {"app": "spooler"}}
        api.create(manifest("DaemonSet", "spooler", namespace, spec={"selector": selector, "template": template}))
    wait_until(
        lambda: len(api.list("Pod", fieldSelector=f"spec.nodeName={node}", labelSelector="app=spooler")) == 2,
        "its pods",
    )
    removal, restart = (
        drain(node, check=True, discard_data=None, purpose=why)[0] for why in ("removal", "maintenance")
    )
    assert "default/spooler" in removal["reason"] and "nvidia-gpu-operator" not in removal["reason"] and restart["ok"]


@pytest.fixture
def repair(openshift):
    def run(node, state, action="reboot", **options):
        plan = {"action": action, "boot_id": "", "was_ready": True, "faults": [{"action": "reset", "evidence": "Xid"}]}
        arguments = {"nodes": [{"name": node, "plan": plan}], "state": state, "discard_data": True, **options}
        return succeeds(run_module("_node_repair", arguments, cluster=openshift))["nodes"][0]

    return run


def has_record(api, node):
    return repair_record.ANNOTATION in api.get("Node", node)["metadata"].get("annotations", {})


def test_a_repair_keeps_to_consent_and_budgets_and_only_its_own_end_uncordons(api, new_node, drain, repair):
    node = new_node()
    pod(api, "simulation", node)
    assert "node_remove_discard_data" in repair(node, "out", discard_data=False)["reason"]
    budget(api, "simulation", 1, pods=1)
    assert "may not evict" in repair(node, "out", drain_check=False, wait_timeout=0)["reason"]
    assert not is_cordoned(api, node) and not has_record(api, node)

    assert "stays cordoned" in repair(node, "out", "cordon")["reason"] and api.get("Pod", "simulation", "default")
    assert not repair(node, "out")["ok"] and not drain(node)[0]["ok"]
    assert is_cordoned(api, node) and has_record(api, node)
    assert repair(node, "finished")["actions"] == ["uncordon it"]
    assert not is_cordoned(api, node) and not has_record(api, node)


def test_a_dead_node_is_drained_for_its_repair_and_keeps_an_earlier_cordon(api, new_node, repair):
    node = new_node()
    api.patch(node_of(node), {"spec": {"unschedulable": True}})
    pod(api, "frozen", node, finalizers=["example.com/never"])
    switch_off(api, node)
    assert repair(node, "out")["actions"][-1] == "evict default/frozen"
    assert repair(node, "finished")["actions"] == ["leave it cordoned, as it was"]
    assert is_cordoned(api, node) and not has_record(api, node)


def test_a_pod_that_cannot_be_killed_does_not_hold_up_a_repair(openshift, api, new_node, monkeypatch):
    node = new_node()
    api.delete(pod(api, "hung", node, finalizers=["example.com/never"]), gracePeriodSeconds=0)
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    params = {"state": "out", "discard_data": False, "drain_check": True, "wait_timeout": 0}
    cluster = Cluster(Connection({"kubeconfig": str(openshift.kubeconfig)}))
    usual = NodeDrain(
        cluster, params | {"nodes": [{"name": node}], "purpose": "removal", "allow_not_ready": True}, True
    )
    repairing = RepairDrain(cluster, params, {node: repair_record.RepairRecord("reboot")}, False)
    usual.drain(), repairing.drain()
    assert "has been terminating since" in usual.reports[node].reason and repairing.reports[node].reason == ""
