"""The decisions about drivers, sharing, NFD and AMD that need no server."""

import pytest
import yaml

from lab import paths
from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.gpu.catalogue import Catalogue
from plugins.module_utils.gpu.models import MODELS
from plugins.module_utils.stack.amd.allocatable import amd_state
from plugins.module_utils.stack.nfd.instance import image_warnings, starting_point
from plugins.module_utils.stack.nfd.rules import hides_nvidia
from plugins.module_utils.stack.nvidia.driver_classes import read_classes
from plugins.module_utils.stack.nvidia.driver_rules import DriverOptions, incompatibilities
from plugins.module_utils.stack.nvidia.driver_specs import DEFAULT_TOLERATION
from plugins.module_utils.stack.nvidia.policy import keeping_default_toleration
from plugins.module_utils.stack.olm.install_state import Failed, NeedsApproval, install_state
from plugins.module_utils.stack.sharing.mig_profiles import layout_of, profiles_of
from plugins.module_utils.stack.sharing.rollout import share
from plugins.module_utils.stack.sharing.rules import Sharing
from tests.unit.operators.fake_cluster import FakeCluster


def card(name):
    return Catalogue().best_fit(name)


@pytest.mark.parametrize(
    ("model", "driver", "operator", "cause"),
    [
        ("V100", {}, "26.3.3", None),
        ("V100", {}, "26.7.0", "last branch is 580"),
        ("V100", {"version": "580"}, "26.7.0", None),
        ("V100", {"version": "580.126.20", "kernelModuleType": "open"}, "26.3.3", "need Turing"),
        ("B200", {"version": "570.86.15"}, "26.3.3", "570.133.20 or later"),
        ("B200", {"version": "570"}, "26.3.3", None),
        ("GH200", {"kernelModuleType": "proprietary"}, "26.3.3", "open kernel modules"),
        ("T4", {"version": "sha256:" + "1" * 64}, "26.7.0", None),
    ],
)
def test_which_driver_fits_which_card(model, driver, operator, cause):
    found = list(incompatibilities(card(model), driver, operator))
    assert [cause in text for text in found] == [True] if cause else found == []


def test_a_pinned_version_never_goes_without_repository_and_image():
    settings = DriverOptions.read({"version": " 580.126.20"}).settings({"repository": "mirror.example.com/nvidia"})
    assert settings == {"version": "580.126.20", "repository": "mirror.example.com/nvidia", "image": "driver"}
    assert DriverOptions.read({"version": "", "image": None}).settings({}) == {}


@pytest.mark.parametrize(
    "typed",
    [{"version": 580.12}, {"kernel_module_type": "closed"}, {"version": "550.54.15", "kernel_module_type": "auto"}],
)
def test_a_driver_that_cannot_be_is_refused(typed):
    with pytest.raises(GpuFleetError):
        DriverOptions.read(typed)


def test_a_first_toleration_does_not_displace_the_operators_own():
    settings = {"daemonsets": {"tolerations": [{"key": "site"}]}}
    first = keeping_default_toleration(settings, {"spec": {"daemonsets": {}}})
    assert first == {"daemonsets": {"tolerations": [DEFAULT_TOLERATION, {"key": "site"}]}}
    assert keeping_default_toleration(settings, {"spec": first}) == settings


def test_a_card_is_in_one_class_at_most():
    with pytest.raises(GpuFleetError, match="both have the H100-PCIe"):
        read_classes([{"name": "a", "models": ["H100"]}, {"name": "b", "models": ["h100 pcie"]}], Catalogue())
    with pytest.raises(GpuFleetError, match="V101 is not a known"):
        read_classes([{"name": "a", "models": ["V101"]}], Catalogue())


def test_exactly_the_cards_with_mig_have_profiles():
    assert [model.name for model in MODELS if model.mig != bool(profiles_of(model))] == []
    assert layout_of(card("A30"), "balanced") == {"1g.6gb": 2, "2g.12gb": 1}
    assert layout_of(card("A100-PCIE-40GB"), "1g.10gb") == {"1g.10gb": 4}


def upstream_mig_configs():
    """NVIDIA's own table where the upstream samples are at hand, else one row of it."""
    if folder := paths.upstream():
        config_map = yaml.safe_load((folder / "samples/nvidia-default-mig-parted-configmap.yaml").read_text())
        return yaml.safe_load(config_map["data"]["config.yaml"])["mig-configs"]
    return {"all-3g.40gb": [{"mig-devices": {"3g.40gb": 2}}]}


def test_our_profiles_agree_with_nvidias():
    configs, compared = upstream_mig_configs(), 0
    for model in (model for model in MODELS if model.mig):
        for profile in [*profiles_of(model), "balanced"]:
            own_id = f"0x{model.device_id.upper()}10DE"
            for entry in (e for e in configs.get(f"all-{profile}", []) if own_id in e.get("device-filter", own_id)):
                assert layout_of(model, profile) == {k.replace("+", "."): n for k, n in entry["mig-devices"].items()}
                compared += 1
    assert compared >= len(configs)


@pytest.mark.parametrize(
    ("typed", "model", "strategy", "cause"),
    [
        ({"mode": "slices"}, "T4", "single", "one of none"),
        ({"mode": "time-slicing", "replicas": 1}, "T4", "single", "from 2"),
        ({"mode": "time-slicing", "replicas": True}, "T4", "single", "from 2"),
        ({"mode": "mps", "replicas": 49}, "T4", "single", "to 48"),
        ({"mode": "mps", "replicas": 17}, "P100", "single", "at most 16"),
        ({"mode": "mps", "replicas": 17}, "V100", "single", "at most 16"),
        ({"mode": "mps", "replicas": 2}, "T4", "mixed", "mixed"),
        ({"mode": "mig"}, "A30", "single", "needs a profile"),
        ({"mode": "mig", "profile": "1g.5gb"}, "A30", "single", "only 1g.6gb"),
        ({"mode": "mig", "profile": "1g.6gb"}, "A30", "none", "not none"),
    ],
)
def test_sharing_that_cannot_work_is_refused(typed, model, strategy, cause):
    with pytest.raises(GpuFleetError, match=cause):
        Sharing.read(typed).resources(card(model), 1, strategy)


@pytest.mark.parametrize(
    ("pci", "hidden"),
    [
        ("{}", False),
        ("{deviceLabelFields: [vendor], deviceClassWhitelist: ['0200', '03', '12']}", False),
        ("{deviceLabelFields: [vendor, device]}", True),
        ("{deviceLabelFields: [class]}", True),
        ("{deviceClassWhitelist: ['0300']}", True),
        ("[", True),
    ],
)
def test_which_nfd_settings_hide_nvidia_cards(pci, hidden):
    assert hides_nvidia({"workerConfig": {"configData": f"sources:\n  pci: {pci}\n"}}) == hidden


def test_nfds_operand_image_follows_the_release():
    example = {"metadata": {"name": "nfd"}, "spec": {"operand": {"image": "nfd:v4.16"}}}
    assert starting_point(example, "ns", (4, 16, 9))["spec"] == example["spec"]
    assert starting_point(example, "ns", (4, 18, 0))["spec"] == {"operand": {}}
    assert "stays behind" in image_warnings("nfd", example["spec"], (4, 18, 0))[0]
    assert image_warnings("nfd", {}, (4, 11, 0)) == image_warnings("nfd", {}, (4, 17, 9)) == []
    with pytest.raises(GpuFleetError, match=r"operand\.image"):
        image_warnings("nfd", {}, (4, 16, 9))


def test_a_ready_device_config_is_no_proof():
    node = {"metadata": {"name": "a", "labels": {"amd": "true"}}, "status": {}}

    sections = {"driver": {}, "devicePlugin": {}}

    def state(selector, kind="Ready", reason="OperatorReady"):
        conditions = [{"type": kind, "status": "True", "reason": reason, "message": "overlaps"}]
        config = {"metadata": {"name": "c", "namespace": "n"}, "spec": {"selector": selector, **sections}}
        return amd_state(node, 1, [config | {"status": {"conditions": conditions}}], [])

    assert "being built" in state({"amd": "true"}).seen
    assert "No DeviceConfig selects" in state({"amd": "no"}).reason
    assert "overlaps" in state({"amd": "true"}, "Error", "ValidationError").reason


def test_a_plan_that_would_move_another_operator_is_not_approved():
    def named(name, **body):
        return {"metadata": {"name": name, "namespace": "n"}, **body}

    ours = named("a", spec={"name": "a"}, status={"currentCSV": "a.v1.0.0", "installPlanRef": {"name": "plan"}})
    plan = named(
        "plan", spec={"clusterServiceVersionNames": ["a.v1.0.0", "b.v2.0.0"]}, status={"phase": "RequiresApproval"}
    )
    other = named("b", status={"currentCSV": "b.v2.0.0", "installedCSV": "b.v1.0.0"})
    assert isinstance(install_state(ours, None, [], [plan], [], [named("group")]), NeedsApproval)
    state = install_state(ours, None, [other], [plan], [], [named("group")])
    assert isinstance(state, Failed) and "b.v2.0.0" in state.cause


@pytest.mark.parametrize(("sick", "is_named"), [("ours", True), ("unrelated", False)])
def test_a_sick_catalog_is_waited_for_and_only_its_own_is_named(sick, is_named):
    status = {
        "conditions": [{"type": "CatalogSourcesUnhealthy", "status": "True"}],
        "catalogHealth": [
            {"catalogSourceRef": {"name": name}, "healthy": name != sick} for name in ("ours", "unrelated")
        ],
    }
    subscription = {"metadata": {"name": "a"}, "spec": {"name": "a", "source": "ours"}, "status": status}
    assert ("CatalogSourcesUnhealthy" in install_state(subscription, None, [], [], [], [{}]).seen) == is_named


@pytest.mark.parametrize("unpacking", [True, False])
def test_a_failed_resolution_is_out_of_date_while_the_bundle_is_unpacked(unpacking):
    conditions = [
        {"type": "ResolutionFailed", "status": "True", "reason": "ConstraintsNotSatisfiable"},
        {"type": "BundleUnpacking", "status": str(unpacking)},
    ]
    subscription = {"metadata": {"name": "a"}, "spec": {"name": "a"}, "status": {"conditions": conditions}}
    assert isinstance(install_state(subscription, None, [], [], [], [{}]), Failed) != unpacking


@pytest.mark.parametrize(("profile", "fits"), [("3g.20gb", True), ("3g.40gb", True), ("3g.47gb", False)])
def test_before_a_node_exists_a_profile_must_fit_one_of_the_cards_that_its_model_can_mean(profile, fits):
    entry = {"name": "new", "model": "A100", "gpu_count": 1, "mode": "mig", "profile": profile}
    params = {
        "nodes": [entry],
        "disrupt_workloads": False,
        "force_eviction": False,
        "wait_timeout": 0,
        "planned_policy": {},
    }
    assert share(FakeCluster(), params, check_mode=True)["nodes"][0]["ok"] == fits
