"""olm_operator and stale_crd on clusters with a past."""

import pytest

from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.kube.kinds import (
    CONFIG_MAP,
    CRD,
    CSV,
    INSTALL_PLAN,
    OPERATOR_GROUP,
    PACKAGE_MANIFEST,
    SUBSCRIPTION,
)
from plugins.module_utils.kube.objects import MANAGED_BY
from plugins.module_utils.kube.ownership import gitops_owner
from plugins.module_utils.kube.waiter import Pending
from plugins.module_utils.stack.olm.extension import EXTENSION
from plugins.module_utils.stack.olm.install_state import Failed, install_state
from plugins.module_utils.stack.olm.operator import Operator
from plugins.module_utils.stack.olm.options import InstallOptions
from plugins.module_utils.stack.olm.stale_crd import clear_stale_versions
from tests.unit.operators.fake_cluster import FakeCluster

OLD, NEW, THINGS = "op.v1.0.0", "op.v2.0.0", "things.example.com"
ARGO = {"annotations": {"argocd.argoproj.io/tracking-id": "any"}}
DATA_LOSS = (
    f'risk of data loss updating "{THINGS}": new CRD removes version v1alpha1 that is listed as a stored version'
)
PLAN_FAILED = [{"type": "InstallPlanFailed", "status": "True"}]


def catalog():
    status = {"catalogSource": "own", "channels": [{"name": "stable", "currentCSV": NEW}]}
    return PACKAGE_MANIFEST.new("op", "openshift-marketplace", status=status)


def group(namespace="a"):
    return OPERATOR_GROUP.new("group", namespace, spec={"targetNamespaces": [namespace]})


def subscription(installed, namespace="a", metadata=None, **status):
    status = {"installedCSV": installed, "currentCSV": installed, **status}
    return SUBSCRIPTION.new("op", namespace, metadata=metadata or {}, spec={"name": "op"}, status=status)


def csv(name, phase="Succeeded", namespace="a", **status):
    return CSV.new(name, namespace, spec={}, status={"phase": phase, **status})


def plan(*names, phase="Failed", message=""):
    spec = {"clusterServiceVersionNames": names}
    return INSTALL_PLAN.new(f"for-{names[0]}", "a", spec=spec, status={"phase": phase, "message": message})


def old_crd():
    versions = [{"name": "v1alpha1", "served": True, "storage": True}]
    names = {"kind": "Thing", "plural": "things"}
    spec = {"group": "example.com", "names": names, "scope": "Cluster", "versions": versions}
    return CRD.new(THINGS, spec=spec, status={"storedVersions": ["v1alpha1"]})


def ensure(cluster, state="present", check=False, **options):
    return Operator(cluster, InstallOptions("op", "a", 0, **options), check).ensure(state)


def refusal(cluster, state="present", **options):
    with pytest.raises(GpuFleetError) as raised:
        ensure(cluster, state, **options)
    assert cluster.writes == []
    return str(raised.value)


def test_a_failed_duplicate_does_not_cost_the_working_install_its_csv():
    failed = [group(), subscription(NEW, conditions=PLAN_FAILED), csv(NEW, "Pending")]
    working = [subscription(NEW, "b"), csv(NEW, namespace="b")]
    assert f"also installed as b/{NEW}" in refusal(FakeCluster(catalog(), *failed, *working))


def test_a_restarting_operator_is_not_reinstalled_because_an_upgrade_once_failed():
    restarting = csv(OLD, "Installing", conditions=[{"phase": "Succeeded"}])
    offered = subscription(OLD, currentCSV=NEW, conditions=PLAN_FAILED)
    assert isinstance(install_state(offered, None, [], [plan(NEW)], [restarting], [group()]), Pending)
    begun = [subscription(NEW, conditions=PLAN_FAILED), csv(NEW, "Pending")]
    assert "InstallPlanFailed" in refusal(FakeCluster(catalog(), group(), restarting, *begun))
    assert "not running now" in refusal(FakeCluster(catalog(), group(), restarting))


@pytest.mark.parametrize(
    ("reason", "state"), [("InstallComponentFailedNoRetry", Failed), ("InstallComponentFailed", Pending)]
)
def test_a_failed_csv_ends_the_wait_only_if_olm_has_given_up(reason, state):
    failed = csv(NEW, "Failed", reason=reason)
    assert isinstance(install_state(subscription(NEW), None, [], [], [failed], [group()]), state)


def test_the_pinned_versions_failed_plan_is_seen_behind_the_next_ones():
    ahead = subscription(OLD, currentCSV=NEW, installPlanRef={"name": f"for-{NEW}"})
    plans = [plan(OLD, message=DATA_LOSS), plan(NEW, phase="RequiresApproval")]
    state = install_state(ahead, "1.0.0", [], plans, [csv(OLD, "Pending")], [group()])
    assert isinstance(state, Failed) and DATA_LOSS in state.cause


def test_a_neighbours_upgrade_is_not_approved_while_its_status_lags():
    ours = subscription(None, currentCSV=NEW, installPlanRef={"name": f"for-{NEW}"})
    plans = [plan(NEW, "other.v2.0.0", phase="RequiresApproval")]
    assert "other.v2.0.0" in install_state(ours, None, [], plans, [csv("other.v1.0.0")], [group()]).cause


def test_a_pin_holds_on_an_adopted_subscription_too():
    pin = {"version": "1.0.0", "stay_on_version": True}
    cluster = FakeCluster(group(), ours := subscription(OLD), csv(OLD))
    assert not ensure(cluster)["changed"]
    assert ensure(cluster, check=True, **pin)["changed"] and cluster.writes == []
    assert ensure(cluster, **pin)["changed"] and ours["spec"]["installPlanApproval"] == "Manual"
    assert not ensure(cluster, **pin)["changed"]
    argos = FakeCluster(group(), subscription(OLD, metadata=ARGO), csv(OLD))
    assert '"installPlanApproval": "Manual"' in ensure(argos, **pin)["warnings"][0] and argos.writes == []


@pytest.mark.parametrize(("group_labels", "labels"), [({}, {}), (MANAGED_BY, MANAGED_BY)])
def test_subscribing_to_an_operator_that_somebody_else_installed_does_not_make_it_ours(group_labels, labels):
    own_group = group() | {"metadata": group()["metadata"] | {"labels": group_labels}}
    diffs = ensure(FakeCluster(catalog(), own_group, csv(NEW)), check=True)["diff"]
    [made] = [diff["after"] for diff in diffs if diff.get("after_header") == "Subscription a/op"]
    assert made["metadata"]["labels"] == labels


def test_an_interrupted_uninstall_in_another_namespace_is_finished():
    cluster = FakeCluster(csv(OLD, namespace="b"))
    assert ensure(cluster, "absent")["changed"] and cluster.objects == []


def test_an_install_through_olm_v1_gets_no_second():
    status = {"install": {"bundle": {"name": OLD, "version": "1.0.0"}}}
    spec = {"namespace": "b", "source": {"catalog": {"packageName": "op"}}}
    cluster = FakeCluster(catalog(), EXTENSION.new("theirs", spec=spec, status=status))
    assert "has not installed" in refusal(cluster)
    status["conditions"] = [{"type": "Installed", "status": "True"}]
    assert "not 2.0.0" in refusal(cluster, version="2.0.0") and "theirs" in refusal(cluster, "absent")
    assert ensure(cluster).items() >= {"csv": OLD, "namespace": "b", "changed": False}.items()


@pytest.mark.parametrize("repair_crds", [True, False])
def test_a_stale_crd_that_the_catalog_does_not_tell_of(repair_crds):
    def olm(verb, item):
        if (verb, item["kind"]) == ("create", "Subscription"):
            blocked = cluster.get(CRD, THINGS)
            cluster.objects = [other for other in cluster.objects if other["kind"] != "InstallPlan"]
            cluster.add(csv(NEW, "Pending"), plan(NEW, message=DATA_LOSS)) if blocked else cluster.add(csv(NEW))
            item["status"] = {"installedCSV": NEW, "currentCSV": NEW, "installPlanRef": {"name": f"for-{NEW}"}}

    cluster = FakeCluster(catalog(), old_crd(), on_write=olm)
    if repair_crds:
        result = ensure(cluster, repair_crds=True)
        assert result["version"] == "2.0.0" and result["backups"] and not cluster.get(CRD, THINGS)
    else:
        with pytest.raises(GpuFleetError, match="risk of data loss"):
            ensure(cluster)
        cluster.writes.clear()
        assert "Needed first (stale_crd)" in refusal(cluster)


def clear(cluster, name=THINGS):
    params = {"name": name, "keep_versions": ["v1"], "delete_objects": True, "backup_dir": None, "wait_timeout": 0}
    with pytest.raises(GpuFleetError) as raised:
        clear_stale_versions(cluster, params, check_mode=False)
    return raised.value


def test_stale_crd_refuses_half_a_name_and_an_object_of_argos():
    cluster = FakeCluster(old_crd(), {"kind": "Thing", "metadata": {"name": "theirs", **ARGO}})
    assert "whole name" in str(clear(cluster, "things"))
    assert "Argo CD owns its object theirs" in str(clear(cluster)) and cluster.writes == []


def test_a_deletion_that_hangs_reports_the_change_and_the_backup():
    cluster = FakeCluster(old_crd(), on_write=lambda verb, item: verb == "delete" and cluster.add(item))
    error = clear(cluster)
    assert error.result["changed"] and error.result["backups"][0] in str(error)


@pytest.mark.parametrize(
    "metadata",
    [
        {"labels": {"operatorpolicy.policy.open-cluster-management.io/managed": ""}},
        {"ownerReferences": [{"kind": "AppliedManifestWork"}]},
    ],
)
def test_acm_is_known_by_its_policies_and_its_manifest_works(metadata):
    assert gitops_owner({"metadata": metadata}) == "ACM"


class Killed(BaseException):
    pass


def run_until(cluster, last_write):
    def kill(verb, item):
        if f"{verb} {item['kind']}" == last_write:
            raise Killed

    cluster.on_write = kill
    with pytest.raises(Killed):
        ensure(cluster)
    cluster.on_write = lambda verb, item: None


@pytest.mark.parametrize(
    "last_write", ["create ConfigMap", "delete Subscription", "delete ClusterServiceVersion", "create Subscription"]
)
def test_a_kill_while_a_subscription_is_made_anew_loses_none_of_its_settings(last_write):
    theirs = subscription(NEW, "b", {"labels": {"team": "gpu"}}, conditions=PLAN_FAILED)
    theirs["metadata"]["name"] = "theirs"
    theirs["spec"] |= {"channel": "stable", "config": {"nodeSelector": {"infra": ""}}}
    cluster = FakeCluster(catalog(), group("b"), theirs, csv(NEW, "Pending", "b"))
    run_until(cluster, last_write)
    with pytest.raises(GpuFleetError, match="OLM has made no InstallPlan yet"):
        ensure(cluster)
    [made] = cluster.items(SUBSCRIPTION)
    assert (made["metadata"]["namespace"], made["metadata"]["name"]) == ("b", "theirs")
    assert (made["metadata"]["labels"], made["spec"]) == ({"team": "gpu"}, theirs["spec"])
    assert made is not theirs and list(cluster.items(CONFIG_MAP)) == []
