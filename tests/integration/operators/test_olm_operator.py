"""olm_operator on the real API server, against the OLM stand-in."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import crds
from lab.api import manifest
from lab.catalog import GPU_OPERATOR, packages
from lab.releases import RELEASES
from lab.sandbox import wait_until
from lab.standins.olm import FAULTS
from tests.support.running import failure_of, run_module, succeeds
from tests.support.settling import install_crds

POLICIES = "clusterpolicies.nvidia.com"
ARGO = {"annotations": {"argocd.argoproj.io/tracking-id": "gpu:any"}}
numbers = itertools.count()


@pytest.fixture(scope="module")
def cluster(openshift):
    openshift.start_standins("package_server", "olm")
    return openshift


@pytest.fixture
def namespace(cluster):
    """A name for a new namespace, in a cluster with no operator left from other tests."""
    cluster.set_faults()
    kinds = ("Subscription", "InstallPlan", "ClusterServiceVersion")
    own_crds = [
        manifest("CustomResourceDefinition", crds.crd_name(k)) for k in ("NodeFeatureDiscovery", "ClusterPolicy")
    ]

    def nothing_left():
        found = [item for kind in kinds for item in cluster.api.list(kind)]
        found += [crd for crd in own_crds if cluster.api.get(crd["kind"], crd["metadata"]["name"])]
        for item in found:
            cluster.api.delete(item)
        return not found

    wait_until(nothing_left, "the earlier operators to go")
    return f"operators-{next(numbers)}"


def olm(cluster, package, namespace, check=False, **options):
    arguments = {"package": package, "namespace": namespace, "wait_timeout": 60, **options}
    return run_module("olm_operator", arguments, cluster=cluster, check=check)


def make_groups(cluster, namespace, *specs):
    cluster.api.create(manifest("Namespace", namespace))
    for number, spec in enumerate(specs):
        cluster.api.create(manifest("OperatorGroup", f"theirs-{number}", namespace, spec=spec))


def subscribe_by_hand(cluster, namespace, metadata=None, **spec):
    make_groups(cluster, namespace, {"targetNamespaces": [namespace]})
    spec = {"name": "nfd", "source": "redhat-operators", "sourceNamespace": "openshift-marketplace", **spec}
    cluster.api.create(manifest("Subscription", "theirs", namespace, metadata, spec=spec))


def wait_for_condition(cluster, namespace, kind):
    def holds():
        status = cluster.api.get("Subscription", "theirs", namespace).get("status", {})
        return any(condition["type"] == kind for condition in status.get("conditions", []))

    wait_until(holds, kind)


def phases(cluster):
    return {c["metadata"]["name"]: c.get("status", {}).get("phase") for c in cluster.api.list("ClusterServiceVersion")}


def leave_old_nfd_crd(cluster):
    install_crds(cluster.api, [crds.own_crd("NodeFeatureDiscovery", ["v1alpha1"])])


def test_check_mode_foretells_the_install_and_a_second_run_changes_nothing(cluster, namespace):
    writes = len(cluster.writes())
    plan = succeeds(olm(cluster, "nfd", namespace, check=True))
    assert plan["changed"] and len(cluster.writes()) == writes
    result = succeeds(olm(cluster, "nfd", namespace))
    assert (result["steps"], result["csv"], result["examples"]) == (plan["steps"], plan["csv"], plan["examples"])
    assert phases(cluster) == {result["csv"]: "Succeeded"}
    assert cluster.api.list("Subscription")[0]["spec"]["source"] == "redhat-operators"
    assert not succeeds(olm(cluster, "nfd", namespace))["changed"]


def test_an_install_under_other_names_is_adopted_without_a_write(cluster, namespace):
    subscribe_by_hand(cluster, namespace, ARGO)
    writes = len(cluster.writes())
    result = succeeds(olm(cluster, "nfd", "openshift-nfd"))
    assert result["namespace"] == namespace and not result["changed"] and len(cluster.writes()) == writes
    assert "Argo CD owns" in failure_of(olm(cluster, "nfd", namespace, state="absent"))


def test_a_pinned_version_stays_pinned_until_the_next_is_asked_for(cluster, namespace):
    assert succeeds(olm(cluster, GPU_OPERATOR, namespace, version=" v26.3.2"))["version"] == "26.3.2"
    wait_until(lambda: len(cluster.api.list("InstallPlan")) == 2, "the upgrade's plan")
    for again in ({"version": "26.3.2"}, {}):
        assert not succeeds(olm(cluster, GPU_OPERATOR, namespace, **again))["changed"]
    assert sorted(plan["spec"]["approved"] for plan in cluster.api.list("InstallPlan")) == [False, True]
    assert "next step is not version 26.7.0" in failure_of(olm(cluster, GPU_OPERATOR, namespace, version="26.7.0"))
    assert "26.3.2 is installed" in failure_of(
        olm(cluster, GPU_OPERATOR, namespace, version="26.3.3", allow_upgrade=False)
    )
    assert succeeds(olm(cluster, GPU_OPERATOR, namespace, version="26.3.3"))["version"] == "26.3.3"


def test_absent_uninstalls_and_leaves_the_crd(cluster, namespace):
    succeeds(olm(cluster, GPU_OPERATOR, namespace, approval="manual"))
    assert succeeds(olm(cluster, GPU_OPERATOR, None, state="absent"))["changed"]
    assert cluster.api.list("Subscription") == [] and phases(cluster) == {}
    assert cluster.api.get("CustomResourceDefinition", POLICIES)
    assert not succeeds(olm(cluster, GPU_OPERATOR, None, state="absent"))["changed"]


@pytest.mark.parametrize(
    ("groups", "options", "cause"),
    [
        ([], {"package": "nfdd"}, "No supported catalog offers the package nfdd"),
        ([], {"channel": "beta"}, "has no channel beta. It has stable"),
        ([{}, {}], {}, "theirs-0, theirs-1"),
        ([{}], {}, "install mode AllNamespaces"),
    ],
)
def test_what_can_be_foreseen_fails_before_any_write(cluster, namespace, groups, options, cause):
    make_groups(cluster, namespace, *groups)
    writes = len(cluster.writes())
    assert cause in failure_of(olm(cluster, **{"package": "nfd", "namespace": namespace, **options}))
    assert len(cluster.writes()) == writes


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("bundle-unpack-fails", "BundleUnpackFailed"),
        ("bundle-lookup-fails", "active longer than specified"),
        ("install-step-fails", "creating clusterrole"),
    ],
)
def test_a_failure_ends_the_wait_with_its_cause(cluster, namespace, fault, cause):
    cluster.set_faults(fault)
    message = failure_of(olm(cluster, "nfd", namespace))
    assert cause in message and "Gave up" not in message


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("catalog-unreachable", "error using catalogsource"), ("catalog-unhealthy", "CatalogSourcesUnhealthy")],
)
def test_what_olm_retries_is_named_when_time_runs_out(cluster, namespace, fault, cause):
    cluster.set_faults(fault)
    subscribe_by_hand(cluster, namespace)
    wait_for_condition(cluster, namespace, FAULTS[fault][0])
    assert cause in str(succeeds(olm(cluster, "nfd", namespace, check=True))["warnings"])
    message = failure_of(olm(cluster, "nfd", namespace, wait_timeout=1))
    assert cause in message and "oc get catalogsources" in message


def set_catalog_state(cluster, name, state):
    catalog = cluster.api.get("CatalogSource", name, "openshift-marketplace")
    cluster.api.set_status(catalog, {"connectionState": {"lastObservedState": state}})

    def offers_packages():
        path = "/apis/packages.operators.coreos.com/v1/packagemanifests"
        return bool(cluster.api.request("GET", path, labelSelector=f"catalog={name}")["items"])

    wait_until(lambda: offers_packages() == (state == "READY"), "the package server")


def test_an_install_outlasts_the_restart_of_an_unrelated_catalog(cluster, namespace):
    def has_met_it():
        return "ErrorPreventedResolution" in str(cluster.api.list("Subscription", namespace))

    set_catalog_state(cluster, "community-operators", "TRANSIENT_FAILURE")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(olm, cluster, "nfd", namespace)
        try:
            wait_until(has_met_it, "the resolver's error")
        finally:
            set_catalog_state(cluster, "community-operators", "READY")
    assert "community-operators is TRANSIENT_FAILURE" in str(succeeds(running.result())["warnings"])
    assert list(phases(cluster).values()) == ["Succeeded"]


def test_a_package_whose_catalog_is_away_is_not_taken_for_missing(cluster, namespace):
    set_catalog_state(cluster, "redhat-operators", "TRANSIENT_FAILURE")
    try:
        message = failure_of(olm(cluster, "nfd", namespace, wait_timeout=1))
    finally:
        set_catalog_state(cluster, "redhat-operators", "READY")
    assert "redhat-operators is TRANSIENT_FAILURE" in message and "name that as the source" not in message


def test_a_subscription_that_cannot_be_resolved_is_reported(cluster, namespace):
    subscribe_by_hand(cluster, namespace, channel="beta")
    assert "no operators found" in failure_of(olm(cluster, "nfd", namespace))


def test_at_latest_known_is_not_success(cluster, namespace):
    cluster.set_faults("operator-never-starts")
    subscribe_by_hand(cluster, namespace)
    wait_until(lambda: "Installing" in phases(cluster).values(), "the CSV")
    assert cluster.api.list("Subscription")[0]["status"]["state"] == "AtLatestKnown"
    assert "is Installing" in failure_of(olm(cluster, "nfd", namespace, wait_timeout=1))


def test_an_empty_stale_crd_is_backed_up_and_deleted_only_when_allowed(cluster, namespace, tmp_path):
    leave_old_nfd_crd(cluster)
    assert "risk of data loss" in failure_of(olm(cluster, "nfd", namespace))
    assert cluster.api.get("Namespace", namespace) is None
    result = succeeds(olm(cluster, "nfd", namespace, repair_crds=True, backup_dir=tmp_path))
    assert phases(cluster) == {result["csv"]: "Succeeded"}
    assert '"v1alpha1"' in next(tmp_path.glob("*.json")).read_text()


def test_a_stale_crd_with_objects_stops_the_install(cluster, namespace):
    leave_old_nfd_crd(cluster)
    old = {"apiVersion": "nfd.openshift.io/v1alpha1", "kind": "NodeFeatureDiscovery", "metadata": {"name": "old"}}
    cluster.api.request("POST", "/apis/nfd.openshift.io/v1alpha1/namespaces/default/nodefeaturediscoveries", old)
    assert "default/old" in failure_of(olm(cluster, "nfd", namespace, repair_crds=True))
    assert cluster.api.list("Subscription") == []


def test_an_install_that_a_stale_crd_had_already_wrecked_is_recovered(cluster, namespace):
    leave_old_nfd_crd(cluster)
    subscribe_by_hand(cluster, namespace, channel="stable")
    wait_for_condition(cluster, namespace, "InstallPlanFailed")
    result = succeeds(olm(cluster, "nfd", "openshift-nfd", repair_crds=True))
    assert phases(cluster) == {result["csv"]: "Succeeded"}
    assert [(s["metadata"]["namespace"], s["metadata"]["name"]) for s in cluster.api.list("Subscription")] == [
        (namespace, "theirs")
    ]


def test_an_operator_for_all_namespaces_gets_a_group_without_targets(cluster, namespace):
    succeeds(olm(cluster, "kernel-module-management", namespace))
    assert [
        group.get("spec", {}).get("targetNamespaces") for group in cluster.api.list("OperatorGroup", namespace)
    ] == [None]


@pytest.mark.parametrize("resubscribed", [False, True], ids=["alone", "beside a subscription that it blocks"])
def test_an_orphaned_csv_is_replaced(cluster, namespace, resubscribed):
    csv = succeeds(olm(cluster, "nfd", namespace))["csv"]
    [subscription] = cluster.api.list("Subscription")
    cluster.api.delete(subscription)
    if resubscribed:
        cluster.api.create(manifest("Subscription", "theirs", namespace, spec=subscription["spec"]))
        wait_for_condition(cluster, namespace, "ResolutionFailed")
    assert succeeds(olm(cluster, "nfd", "openshift-nfd"))["namespace"] == namespace
    assert [item["status"]["installedCSV"] for item in cluster.api.list("Subscription")] == [csv]


def test_an_orphan_that_works_is_not_moved_to_another_version(cluster, namespace):
    succeeds(olm(cluster, GPU_OPERATOR, namespace, version="26.3.2"))
    cluster.api.delete(cluster.api.list("Subscription")[0])
    result = succeeds(olm(cluster, GPU_OPERATOR, namespace))
    assert (result["changed"], result["version"]) == (False, "26.3.2") and "no updates" in str(result["warnings"])


def test_group_trouble_after_the_install_is_named(cluster, namespace):
    succeeds(olm(cluster, "nfd", namespace))
    [group] = cluster.api.list("OperatorGroup", namespace)
    cluster.api.patch(group, {"spec": {"targetNamespaces": None}})
    wait_until(lambda: "Failed" in phases(cluster).values(), "the CSV to fail")
    assert "UnsupportedOperatorGroup" in failure_of(olm(cluster, "nfd", namespace))
    cluster.api.delete(group)
    assert "0 OperatorGroups" in failure_of(olm(cluster, "nfd", namespace))


def test_a_wrecked_install_of_argos_is_left_to_its_owner(cluster, namespace):
    cluster.set_faults("install-step-fails")
    subscribe_by_hand(cluster, namespace, ARGO)
    wait_for_condition(cluster, namespace, "InstallPlanFailed")
    writes = len(cluster.writes())
    assert "Argo CD owns the Subscription" in failure_of(olm(cluster, "nfd", namespace))
    assert len(cluster.writes()) == writes


@pytest.mark.parametrize("release", RELEASES.values(), ids=RELEASES)
def test_the_cluster_policy_passes_strict_validation_for_each_operator_release(cluster, namespace, release):
    """Kubernetes 1.21 has no strict validation, so the old operator's CRD is tried on this server too."""
    [package] = [package for package in packages(release) if package.name == GPU_OPERATOR]
    install_crds(cluster.api, package.crds)
    examples = {example["kind"]: example for example in package.examples}
    succeeds(run_module("_nvidia_config", {"examples": examples, "driver": {"version": "470.82.01"}}, cluster=cluster))
    [policy] = cluster.api.list("ClusterPolicy")
    assert (policy["spec"]["driver"]["version"], policy["spec"]["driver"]["image"]) == ("470.82.01", "driver")
    assert "fieldValidation=Strict" in cluster.writes()[-1]["requestURI"]
