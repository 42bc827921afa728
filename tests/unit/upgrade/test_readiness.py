"""The verdict, the findings and the steps, from snapshots."""

import itertools
import json
import re

import pytest

from lab.api import manifest
from lab.nodes import node_manifest
from lab.releases import RELEASES
from plugins.module_utils.cluster.later_nodes.node_rules import CLASS_LABEL
from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.gpu.catalogue import SHIPPED_MODELS
from plugins.module_utils.gpu.dra import NO_DRA
from plugins.module_utils.insight.upgrade.readiness import judge
from plugins.module_utils.insight.upgrade.route import wanted_version
from plugins.module_utils.insight.upgrade.snapshot import LISTED, Snapshot
from plugins.module_utils.insight.upgrade.support import OPERATOR_RANGES, supported_by
from plugins.module_utils.kube import kinds
from plugins.module_utils.kube.version import numbers_of
from plugins.module_utils.stack.entitlement.toolkit import OS_BUILD
from plugins.module_utils.stack.nvidia.upgrade_path import channel_for
from plugins.module_utils.stack.proof.smoke_test import PROOF_ANNOTATION, why_unproved
from plugins.module_utils.stack.recipes.library import Library
from plugins.plugin_utils.recipe_files import read_documents
from plugins.plugin_utils.report.summary import page, summary
from tests.support import dra
from tests.support.stages import RUN, Stages

NVIDIA, AMD = "gpu-operator-certified", "amd-gpu-operator"
CATALOG = ["24.9.2", "25.3.2", "25.3.4", "25.10.1", "26.3.2", "26.3.3", "26.7.0"]
KINDS = {
    kind.name: kind for kind in (*LISTED, kinds.CSV, kinds.CLUSTER_VERSION, kinds.IMAGE_STREAM, kinds.PACKAGE_MANIFEST)
}
SHIPPED = read_documents(None)
LIBRARY = Library(SHIPPED, SHIPPED_MODELS)
DIGEST, SINCE = f"sha256:{'a' * 64}", {"creationTimestamp": "2026-01-01T00:00:00Z"}


def gpu_node(name="gpu-1", product="NVIDIA-L40S", gpus=2, role="worker", **labels):
    node = node_manifest(name, "192.0.2.1", RELEASES["current"], [role])
    present = {"feature.node.kubernetes.io/pci-10de.present": "true"}
    node["metadata"]["labels"] |= {**present, "nvidia.com/gpu.product": product, **labels}
    node["status"]["allocatable"]["nvidia.com/gpu"] = str(gpus)
    return node


def pool(name, **spec):
    selector = {"matchLabels": {f"node-role.kubernetes.io/{name}": ""}}
    return manifest("MachineConfigPool", name, spec={"nodeSelector": selector, **spec})


def package_status(package, versions):
    entries = [{"name": f"{package}.v{version}", "version": version} for version in versions]
    return {"catalogSource": "own", "channels": [{"name": "s", "currentCSV": entries[-1]["name"], "entries": entries}]}


def operator(package, version, offered=CATALOG, **metadata):
    spec = {"name": package, "source": "own", "installPlanApproval": "Manual"}
    return [
        manifest("ClusterServiceVersion", f"{package}.v{version}", package, metadata, status={"phase": "Succeeded"}),
        manifest("Subscription", package, package, metadata, spec=spec),
        kinds.PACKAGE_MANIFEST.new(package, "own", status=package_status(package, offered)),
    ]


def check(wanted, *more, running="4.21.3", nvidia="26.3.3", offered=CATALOG, driver=(), nodes=(), **status):
    library, slices = status.pop("library", LIBRARY), status.pop("slices", ())
    policy = status.pop("policy", manifest("ClusterPolicy", "policy", metadata=SINCE, spec={"driver": dict(driver)}))
    history = [{"state": "Completed", "version": running}]
    items = [
        manifest("ClusterVersion", "version", status={"history": history, "availableUpdates": None, **status}),
        manifest("ImageStream", "driver-toolkit", "openshift", spec={"tags": [{"name": "9.6", "from": {"name": "x"}}]}),
        *([policy] if policy else ()),
        pool("worker"),
        *(operator(NVIDIA, nvidia, offered) if nvidia else ()),
        *(nodes or [gpu_node()]),
        *more,
    ]
    objects = {kind: [item for item in items if item["kind"] == name] for name, kind in KINDS.items()}
    return judge(Snapshot(objects, devices=dra.gpus_in(*slices).by_node), wanted_version(wanted), library)


def causes(result):
    return {finding["id"]: finding["verdict"] for finding in result["findings"] if finding["verdict"] != "ready"}


def moves(result):
    """The versions that the steps' commands install, in their order."""
    return re.findall(r"(?:operator_version=|driver_version=|--to )([\w.]+)", " ".join(result["steps"]))


def updates(*versions):
    return [{"version": version} for version in versions]


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        (" v4.22.3 ", "4.22.3"),
        (4.20, "4.20"),
        (4.22, "4.22"),
        (4.9, "4.9"),
        (5.0, "5.0"),
        ("OCP 4.22.z", "4.22"),
        ("4.22.0-RC.1", "4.22.0-rc.1"),
        (None, ""),
        (" ", ""),
        ("Latest", ""),
    ],
)
def test_a_version_is_read_as_people_type_it(typed, read):
    assert wanted_version(typed) == read


@pytest.mark.parametrize("typed", ["4", 4, "4,22", "4.22.3.1", "soon", True, ["4.22"], "4.22; reboot"])
def test_what_is_no_version_is_refused(typed):
    with pytest.raises(GpuFleetError, match="is not an OpenShift version"):
        wanted_version(typed)


def test_the_target_is_the_newest_on_offer():
    offer = updates("4.22.10", "4.21.3", "4.22.9", "4.21.5")
    targets = [check(typed, availableUpdates=offer)["target"] for typed in ("", "4.22", "4.21", "4.22.9")]
    assert targets == ["4.22.10", "4.22.10", "4.21.5", "4.22.9"]
    result = check("", availableUpdates=offer)
    assert (result["verdict"], result["findings"], moves(result)) == ("ready", [], ["4.22.10"])


def test_no_offer_a_downgrade_and_the_running_version_get_an_answer_and_no_upgrade():
    unreachable = [{"type": "RetrievedUpdates", "status": "False", "reason": "RemoteFailed"}]
    nothing = check("", conditions=unreachable)
    assert causes(nothing) == {"no-update": "unknown"} and "RemoteFailed" in nothing["findings"][0]["evidence"]
    assert causes(check(4.20)) == causes(check("4.21.2")) == {"downgrade": "blocked"}
    for same in (check("4.21.3"), check("4.21")):
        assert ([finding["id"] for finding in same["findings"]], same["steps"]) == (["already-running"], [])


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (check("4.23"), "release-unknown"),
        (check("5.0.1"), "release-unknown"),
        (check("4.30"), "release-unknown"),
        (check("4.23.2", running="4.23.1"), "release-unknown"),
        (check("4.22", nvidia="26.10.0"), "operator-unknown"),
        (check("4.22", nvidia=""), "operator-unknown"),
        (check("4.21.4", driver={"version": "620.10.01"}), "driver-unknown"),
        (check("4.22", driver={"version": DIGEST}), "driver-unknown"),
        (check("4.21.4", driver={"version": "580", "usePrecompiled": True}), "driver-image-unseen"),
        (check("4.22", driver={"version": "580.126.20", "repository": "mirror.example.com"}), "driver-image-unseen"),
    ],
)
def test_what_the_tables_lack_is_unknown(result, cause):
    assert (result["verdict"], causes(result)) == ("unknown", {cause: "unknown"})


def test_the_operator_comes_first_then_the_driver_then_the_cluster_for_each_minor():
    result = check("4.22.3", running="4.18.9", nvidia="24.9.2", driver={"version": "550.90.07"})
    assert result["path"] == ["4.19", "4.20", "4.21", "4.22.3"]
    assert moves(result) == [
        *("25.3.4", "550.163.01", "4.19.Z", "25.10.1", "4.20.Z", "26.3.3", "4.21.Z", "580.126.20", "4.22.3")
    ]


@pytest.mark.parametrize("package", OPERATOR_RANGES)
def test_every_operator_on_the_way_supports_both_sides_and_the_playbook_accepts_each_move(package):
    versions = [row.since for row in OPERATOR_RANGES[package]]
    status = package_status(package, versions)
    for installed, start in itertools.product(versions, range(9, 22)):
        if (4, start) not in supported_by(package, installed):
            continue
        own = operator(package, installed, versions)
        result, minor = check("4.22", *own, running=f"4.{start}.20", nvidia=""), (4, start)
        for version in moves(result):
            if version.endswith(".Z"):
                assert numbers_of(version) == (4, minor[1] + 1)
                minor = numbers_of(version)
            else:
                assert package == AMD or channel_for(installed, version, "s", status)
                installed = version
            assert minor in supported_by(package, installed), result["steps"]
        assert minor == (4, 22)


def test_only_a_version_that_the_catalog_offers_is_named_in_a_command():
    lacking = check("4.22.3", nvidia="26.3.2", offered=["26.3.2"])
    assert moves(lacking) == ["VERSION", "4.22.3"] and "does not offer GPU Operator 26.3.3" in lacking["steps"][0]
    later = check("4.22", running="4.20.1", nvidia="26.3.2", offered=["26.3.2"])
    assert moves(later) == ["4.21.Z", "VERSION", "4.22.Z"] and "4.21 cannot be seen yet" in " ".join(later["steps"])
    gap = check("4.22.3", nvidia="25.10.1", offered=["25.10.1", "26.7.0"])
    assert moves(gap) == ["VERSION", "4.22.3"] and "26.3.3 or a later 26.3" in gap["steps"][0]


def test_what_argo_cd_or_olm_v1_owns_gets_no_command_of_ours():
    owned = operator(NVIDIA, "26.3.2", annotations={"argocd.argoproj.io/tracking-id": "x"})
    assert "26.3.3 in Argo CD" in check("4.22.3", *owned, nvidia="")["steps"][0]
    source, bundle = {"source": {"catalog": {"packageName": NVIDIA}}}, {"install": {"bundle": {"version": "26.3.2"}}}
    extension = KINDS["ClusterExtension"].new("gpu", spec=source, status=bundle)
    assert "oc edit clusterextension gpu" in check("4.22.3", extension, nvidia="")["steps"][1]


def test_a_card_that_the_needed_driver_drops_is_found():
    volta = check("4.22.3", nvidia="26.3.2", offered=["26.7.0"], nodes=[gpu_node(product="Tesla-V100-PCIE-32GB")])
    assert "card-dropped" in causes(volta) and "max_branch: 580" in volta["steps"][0] and "26.7.0" in volta["steps"][1]
    kepler = [gpu_node(product="Tesla-K80", **{"nvidia.com/gpu.family": "kepler"})]
    result = check("4.19.1", running="4.18.9", driver={"version": "470.256.02"}, nodes=kepler)
    assert causes(result) == {"card-dropped": "blocked"}


@pytest.mark.parametrize(
    ("pin", "wanted", "verdict"),
    [
        ("575.57.08", "4.22", "blocked"),
        ("580.95.05", "4.22", "blocked"),
        ("575.57.08", "4.21.9", "ready"),
        ("580.126.20", "4.22", "ready"),
        ("610.57.04", "4.22", "ready"),
        (DIGEST, "4.22", "blocked"),
    ],
)
def test_a_pin_is_judged_when_the_os_changes(pin, wanted, verdict):
    nodes = [gpu_node(**{"nvidia.com/cuda.driver-version.full": "550.90.07"})]
    assert check(wanted, driver={"version": pin}, nodes=nodes)["verdict"] == verdict


def nvidia_driver(version, driver_class="default", **spec):
    selector = {"nodeSelector": {CLASS_LABEL: driver_class}} if driver_class else {}
    pin = {"repository": "nvcr.io/nvidia", "image": "driver", "version": version}
    return kinds.NVIDIA_DRIVER.new("own", spec=pin | selector | spec)


def check_dra(*drivers, driver_class="default", labels=(), **options):
    """Under a GPUCluster, only the ResourceSlices tell a node's cards and driver."""
    node = gpu_node(**{CLASS_LABEL: driver_class}, **dict(labels))
    del node["metadata"]["labels"]["nvidia.com/gpu.product"], node["status"]["allocatable"]["nvidia.com/gpu"]
    given = {"policy": kinds.GPU_CLUSTER.new("gpu-cluster", metadata=SINCE, spec={}), "nvidia": "26.7.0"} | options
    return check("4.22.3", *drivers, nodes=[node], slices=[dra.resource_slice("gpu-1", [dra.gpu(0)])], **given)


def test_under_dra_the_drivers_and_their_builds_are_judged_too():
    sound = check_dra(nvidia_driver("580.126.20"))
    assert (sound["verdict"], sound["capacity"][0]["resource"]) == ("ready", dra.NVIDIA)
    for version in ("580.95.05", DIGEST):
        old = check_dra(nvidia_driver(version))
        assert (causes(old), moves(old)) == ({"driver-too-old": "blocked"}, ["580.126.20", "4.22.3"])
    no_toolkit = check_dra(nvidia_driver("580.126.20"), labels={OS_BUILD: "lacking"})
    assert causes(no_toolkit) == {"entitlement-missing": "blocked"}


@pytest.mark.parametrize(
    ("driver_class", "how"), [("big", "in nvidia_operator_driver_classes"), ("", "`oc edit nvidiadriver own`")]
)
def test_a_driver_is_moved_where_it_is_set(driver_class, how):
    assert how in check_dra(nvidia_driver("580.95.05", driver_class), driver_class=driver_class)["steps"][0]


@pytest.mark.parametrize(
    "result",
    [
        check("4.21.4", driver={"enabled": False}),
        check("4.21.4", nodes=[gpu_node(**{"nvidia.com/gpu.deploy.driver": "pre-installed"})]),
        check_dra(),
        check_dra(policy=None),
    ],
)
def test_a_driver_that_the_operator_does_not_build_is_unknown(result):
    assert causes(result) == {"driver-unknown": "unknown"} and "gpu-1" in result["steps"][0]


@pytest.mark.parametrize(
    ("key", "version", "wanted", "found"),
    [
        ("gds", "2.26.6", "4.22.3", {"driver-image-unseen"}),
        ("gdrcopy", "v2.5.1", "4.22.3", {"driver-image-unseen"}),
        ("gdrcopy", "v2.5.1", "4.21.4", set()),
        ("gdrcopy", DIGEST, "4.22.3", set()),
        ("vgpuManager", "580.95.02", "4.22.3", {"driver-image-unseen", "driver-unknown"}),
    ],
)
def test_the_other_kernel_modules_need_an_image_for_the_new_os(key, version, wanted, found):
    section = {"enabled": True, "repository": "example.com", "image": "module", "version": version}
    spec = {key: section, "sandboxWorkloads": {"enabled": key == "vgpuManager"}}
    result = check(wanted, policy=manifest("ClusterPolicy", "policy", metadata=SINCE, spec=spec))
    assert causes(result) == dict.fromkeys(found, "unknown")
    assert (f"example.com/module:{version}-rhel9.8" in " ".join(result["steps"])) == bool(found)


def test_the_pin_does_not_concern_a_node_that_passes_its_cards_to_vms():
    node = gpu_node(gpus=0, **{"nvidia.com/gpu.deploy.vfio-manager": "true"})
    assert check("4.22.3", driver={"version": "550.90.07"}, nodes=[node])["verdict"] == "ready"


def test_a_driver_upgrade_must_have_ended():
    for state, found in (("upgrade-failed", {"driver-upgrading": "blocked"}), ("upgrade-done", {})):
        assert causes(check("4.22.3", nodes=[gpu_node(**{"nvidia.com/gpu-driver-upgrade-state": state})])) == found
    spec = {"driver": {"version": "30.20.1"}, "selector": {"kubernetes.io/os": "linux"}}
    for state, found in (("Upgrade-In-Progress", {"driver-upgrading": "blocked"}), ("Upgrade-Complete", {})):
        config = manifest(
            "DeviceConfig", "gpus", AMD, spec=spec, status={"nodeModuleStatus": {"gpu-1": {"status": state}}}
        )
        assert causes(check("4.22.3", config, *operator(AMD, "1.5.1"))) == found


@pytest.mark.parametrize(
    ("driver", "expected"),
    [
        ({}, ["1.3.2", "6.4.1", "4.19.1"]),
        ({"version": "30.20.1"}, ["1.3.2", "4.19.1"]),
        ({"enable": False}, ["1.3.2", "4.19.1"]),
    ],
)
def test_amds_operator_and_its_default_driver(driver, expected):
    config = manifest("DeviceConfig", "gpus", AMD, spec={"driver": driver, "selector": {"kubernetes.io/os": "linux"}})
    assert moves(check("4.19.1", config, *operator(AMD, "1.2.1", ["1.3.2", "1.4.1"]), running="4.18.9")) == expected


@pytest.mark.parametrize(
    ("key", "value", "wanted", "verdict"),
    [
        ("operatorframework.io/properties", '{"properties": [%s]}', "4.21.1", "blocked"),
        ("olm.properties", "[%s]", "4.21.1", "blocked"),
        ("olm.properties", "[%s]", "4.20.1", "ready"),
        ("olm.properties", "[%s", "4.20.1", "blocked"),
        ("olm.properties", "[%s", "4.19.9", "ready"),
    ],
)
def test_any_operators_maximum_counts_and_a_bare_number_keeps_its_zero(key, value, wanted, verdict):
    annotations = {key: value % '{"type": "olm.maxOpenShiftVersion", "value": 4.20}'}
    result = check(wanted, *operator("storage", "1.0.0", annotations=annotations), running="4.19.3")
    assert (result["verdict"], len(causes(result))) == (verdict, verdict == "blocked")


@pytest.mark.parametrize(("channel", "found"), [("stable", ["operator-automatic"]), ("v26.3", [])])
def test_an_operator_that_could_move_by_itself_is_a_warning(channel, found):
    own = operator(NVIDIA, "26.3.3")
    own[1]["spec"] |= {"installPlanApproval": "Automatic", "channel": channel}
    result = check("", *own, nvidia="", availableUpdates=updates("4.22.3"))
    assert [finding["id"] for finding in result["findings"]] == found


def test_the_report_fails_and_shows_the_steps_unless_the_verdict_is_ready():
    for nvidia, is_ok in (("26.3.3", True), ("26.3.2", False), ("26.10.0", False)):
        stages = Stages("upgrade_check")
        assert not stages.report()["ok"]
        stages.give(RUN, "upgrade_check/check", check("4.22.3", nvidia=nvidia), "cluster_upgrade_info")
        report = stages.report()
        assert (report["ok"], report["changes"]) == (is_ok, [])
        assert summary(report)[-1].startswith(report["verdict"].upper())
        assert f"  1. {report['steps'][0]}" in summary(report) and "<code>oc adm upgrade --to 4.22.3<" in page(report)


def test_what_openshift_itself_refuses():
    held = [{"type": "Upgradeable", "status": "False", "reason": "AdminAckRequired"}]
    assert [check(wanted, conditions=held)["verdict"] for wanted in ("4.22", "4.21.4")] == ["blocked", "ready"]
    for kind, cause in (("Progressing", "upgrade-under-way"), ("Failing", "cluster-failing")):
        assert causes(check("4.21.4", conditions=[{"type": kind, "status": "True"}])) == {cause: "blocked"}
    for status, verdict in (("False", "blocked"), ("Unknown", "unknown"), ("True", "ready")):
        risky = [{"release": {"version": "4.22.3"}, "conditions": [{"type": "Recommended", "status": status}]}]
        assert check("4.22.3", conditionalUpdates=risky)["verdict"] == verdict


def test_nfds_image_is_unpinned_only_once_its_operator_has_a_default():
    pinned = manifest("NodeFeatureDiscovery", "nfd", "nfd", spec={"operand": {"image": "nfd:v4.16"}})
    steps = " ".join(check("4.19.1", pinned, running="4.16.9")["steps"])
    assert re.findall(r"--to (\S+)`|\"image\": ([^}]+)", steps) == [
        *(("4.17.Z", ""), ("", '"IMAGE"'), ("4.18.Z", ""), ("", "null"), ("4.19.1", ""))
    ]


def test_a_release_with_a_broken_toolkit_needs_an_entitlement():
    old = {"running": "4.11.9", "nvidia": "22.9.2", "nodes": [gpu_node(product="Tesla-T4")]}
    verdicts = [causes(check(wanted, **old)) for wanted in ("4.11.12", "4.11.13")]
    assert verdicts == [{"entitlement-missing": "blocked"}, {}]


def test_a_recipes_constraint_counts():
    content = {"name": "site", "criteria": {"accelerator": "l40s"}, "constraints": {"openshift": "< 4.22"}}
    library = Library([*SHIPPED, {"file": "site.yml", "rank": 1, "content": content}], SHIPPED_MODELS)
    assert [causes(check(wanted, library=library)) for wanted in ("4.22", "4.21.9")] == [
        {"recipe-constraint": "blocked"},
        {},
    ]


def test_capacity_is_lowest_with_each_pools_largest_nodes_away():
    nodes = [gpu_node(f"w{gpus}", gpus=gpus) for gpus in (1, 2, 4)]
    nodes += [gpu_node(f"g{number}", gpus=8, role="gpu") for number in range(5)]
    [row] = check("4.22", pool("gpu", maxUnavailable="40%"), nodes=nodes)["capacity"]
    assert (row["allocatable"], row["lowest"], row["lowest_while_drivers_build"]) == (47, 27, 9)


@pytest.mark.parametrize(
    ("proof", "said"),
    [
        ({"proved": {}, "kernel": RELEASES["current"].kernel}, None),
        ({"proved": {}, "kernel": "5.14.0-427"}, "only on 5.14.0-427"),
        ({"format": 1, "proved": {}, "time": "2999-01-01T00:00:00Z"}, None),
        ({"format": 1, "proved": {}, "time": "2020-01-01T00:00:00Z"}, "may have rebooted"),
        ([], "or on any other"),
    ],
)
def test_whether_a_node_is_proved_on_its_kernel(proof, said):
    node = gpu_node()
    node["metadata"]["annotations"] = {PROOF_ANNOTATION: json.dumps(proof)}
    assert said in why_unproved(node, NO_DRA) if said else why_unproved(node, NO_DRA) == ""
