"""GPU nodes, their use and their quotas, from ResourceSlices and ResourceClaims."""

import pytest

from lab.api import manifest
from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.gpu.dra import DraGpus, count_by_class
from plugins.module_utils.gpu.node_reader import read_with_devices
from plugins.module_utils.gpu.pods import gpus_held
from plugins.module_utils.kube.client import ApiError
from plugins.module_utils.kube.dra.cel import selects
from plugins.module_utils.stack.tenancy.exposure import GpuHost, exposures
from plugins.module_utils.stack.tenancy.request import read_limits
from plugins.module_utils.stack.tenancy.runtime import Runtime
from plugins.module_utils.stack.tenancy.usage import Usage
from tests.support import dra
from tests.support.dra import AMD, MIG, NVIDIA, gpu, gpus_in, request, resource_slice

VFIO, LOST = "vfio.gpu.nvidia.com", {"key": "gpu.nvidia.com/gpu-lost", "effect": "NoSchedule"}
COUNTERS, DIVISIBLE = dra.divisible_gpu(0)


def node(**allocatable):
    return manifest("Node", "n", status={"allocatable": allocatable})


def pod(*claims, **container):
    entries = [{"name": name, "resourceClaimName": name} for name in claims]
    uses = {"claims": [{"name": name} for name in claims]}
    spec = {"resourceClaims": entries, "containers": [{"name": "main", "resources": uses, **container}]}
    return manifest("Pod", "p", "ns", spec=spec, status={"phase": "Running"})


def holding(name, *devices, driver=NVIDIA, **fields):
    return dra.allocated(dra.claim("ns", name, request(**fields)), "n", devices, driver=driver)


@pytest.mark.parametrize(
    ("devices", "driver", "allocatable", "cards", "sharing", "slices"),
    [
        ([gpu(0), gpu(1), dra.vfio(0), dra.vfio(1)], NVIDIA, {NVIDIA: 2}, 2, "none", {}),
        ([gpu(0), dra.vfio(0), dra.vfio(1)], NVIDIA, {NVIDIA: 1, VFIO: 1}, 2, "none", {}),
        ([dra.mig(0, "3g.40gb", 0), dra.mig(0, "3g.40gb", 4)], NVIDIA, {MIG: 2}, 1, "mig", {"3g.40gb": 2}),
        (DIVISIBLE, NVIDIA, {NVIDIA: 1}, 1, "none", {}),
        (DIVISIBLE[1:], NVIDIA, {MIG: 7}, 1, "mig", {"1g.10gb": 7}),
        ([gpu(0), gpu(1, taints=[LOST])], NVIDIA, {NVIDIA: 1}, 2, "none", {}),
        ([dra.amd_gpu(0), dra.amd_gpu(1)], AMD, {AMD: 2}, 2, "none", {}),
        ([dra.amd_gpu(0, part) for part in range(8)], AMD, {AMD: 8}, 1, "partition", {"cpx_nps4": 8}),
    ],
)
def test_each_card_counts_once(devices, driver, allocatable, cards, sharing, slices):
    listed = gpus_in(resource_slice("n", devices, driver, sharedCounters=[COUNTERS]), dra.compute_domain_slice("n"))
    gpus = read_with_devices(node(), listed)
    assert (gpus.allocatable, gpus.physical_count, gpus.sharing, gpus.slices) == (allocatable, cards, sharing, slices)
    assert (gpus.allocation, gpus.model) == ("dra", "MI300X" if driver == AMD else "H100-80GB-HBM3")
    assert bool(gpus.shortfall) == bool(gpus.warnings) == any("taints" in device for device in devices)


@pytest.mark.parametrize(("in_use", "sharing", "slices"), [(None, "none", {}), ("nps4", "partition", {"cpx_nps4": 1})])
def test_an_amd_card_that_is_partitioned_on_demand_is_whole_until_a_mode_rules_that_out(in_use, sharing, slices):
    counters, modes = dra.amd_modes(0, in_use)
    gpus = read_with_devices(node(), gpus_in(resource_slice("n", modes, AMD, sharedCounters=[counters])))
    assert (gpus.allocatable, gpus.physical_count, gpus.sharing, gpus.slices) == ({AMD: 1}, 1, sharing, slices)
    assert not any("tainted" in warning for warning in gpus.warnings)


def test_amds_virtual_functions_are_not_counted_as_cards():
    functions = [dra.amd_gpu(number) for number in range(2)]
    for function in functions:
        function["attributes"] |= {"type": {"string": "vfio"}, "isVF": {"bool": True}}
    gpus = read_with_devices(node(), gpus_in(resource_slice("n", functions, AMD)))
    assert (gpus.allocatable, gpus.physical_count) == ({AMD: 2}, None)


def test_other_drivers_and_old_generations_show_no_gpu():
    old, new = resource_slice("n", [gpu(0)]), resource_slice("n", [], generation=2)
    assert read_with_devices(node(), gpus_in(old, new, dra.compute_domain_slice("n"))).vendor is None


def test_an_incomplete_pool_and_a_device_plugin_beside_the_driver_are_told():
    partial = read_with_devices(node(), gpus_in(resource_slice("n", [gpu(0)], of=2)))
    assert partial.physical_count is None and "not published all" in partial.warnings[0]
    both = read_with_devices(node(**{"nvidia.com/gpu": "1"}), gpus_in(resource_slice("n", [gpu(0)])))
    assert both.allocatable == {"nvidia.com/gpu": 1} and "two pods can be given the same card" in both.warnings[0]


def test_a_rule_taints_the_devices_that_it_selects():
    rule = {"kind": "DeviceTaintRule", "spec": {"deviceSelector": {"pool": "n", "device": "gpu-1"}, "taint": LOST}}
    assert [own.id.name for own in gpus_in(resource_slice("n", [gpu(0), gpu(1)]), rule).free_on("n")] == ["gpu-0"]


@pytest.mark.parametrize(
    ("devices", "held", "free"),
    [
        ([gpu(0), gpu(1), dra.vfio(0), dra.vfio(1)], "gpu-vfio-0", {NVIDIA: 1}),
        (DIVISIBLE, "gpu-0-mig-3g40gb-9-0", {MIG: 3}),
        (DIVISIBLE, "gpu-0", {}),
    ],
)
def test_what_overlaps_a_device_in_use_is_not_free(devices, held, free):
    listed = gpus_in(resource_slice("n", devices, sharedCounters=[COUNTERS]), holding("a", held))
    assert count_by_class(listed.free_on("n")) == free


def test_a_shared_claim_counts_once_and_holds_its_gpus_while_the_driver_is_away():
    others = holding("nic", "eth1", driver="dra.net"), holding("monitor", "gpu-2", adminAccess=True)
    listed = gpus_in(holding("a", "gpu-0", "gpu-1-mig-1g10gb-19-0"), *others)
    assert gpus_held([pod("a"), pod("a", "nic", "monitor")], listed) == {NVIDIA: 1, MIG: 1}
    assert listed.count(listed.allocated_on("n")) == {NVIDIA: 1, MIG: 1}


class Server:
    def __init__(self, versions, **lists):
        self.versions, self.lists, self.asked = versions, lists, []

    def request(self, _method, path):
        if not self.versions:
            raise ApiError("not found", 404)
        return {"versions": [{"version": version} for version in self.versions], "resources": []}

    def items(self, kind):
        self.asked.append(kind.api_version)
        return self.lists[kind.plural]


def test_a_cluster_without_the_api_is_asked_for_no_list():
    server = Server([])
    assert (DraGpus.of(server).on("n"), DraGpus.of(server).allocated_on("n"), server.asked) == ([], set(), [])


def test_the_first_beta_version_is_read_in_its_own_shape():
    devices = [{"name": device.pop("name"), "basic": device} for device in (gpu(0), gpu(1))]
    claim = dra.allocated(dra.claim("ns", "a", {"name": "gpu", "deviceClassName": NVIDIA, "count": 1}), "n", ["gpu-0"])
    server = Server(["v1alpha3", "v1beta1"], resourceslices=[resource_slice("n", devices)], resourceclaims=[claim])
    listed = DraGpus.of(server)
    assert (count_by_class(listed.free_on("n")), listed.dra.claims["ns/a"].quota_use) == ({NVIDIA: 1}, {NVIDIA: 1})
    assert set(server.asked) == {"resource.k8s.io/v1beta1"}


@pytest.mark.parametrize(
    "expression",
    [
        "device.attributes['gpu.nvidia.com'].missing == 'x'",
        "device.attributes['gpu.nvidia.com'].type == 1",
        "device.driver == 'x' ? true : false",
        "['a'].exists(x, x == device.driver)",
        "device.driver.matches('(a+)+$')",
        "device.driver == 'gpu\\x2envidia.com'",
        "device.__class__ == 1",
        "true && unheard_of(device)",
        "quantity('much').isLessThan(quantity('1'))",
        "[] in device.attributes['none']",
        "(" * 5000,
        "",
    ],
    ids=lambda expression: expression[:40],
)
def test_a_selector_beyond_the_evaluator_is_unknown_unless_the_rest_settles_it(expression):
    [device] = gpus_in(resource_slice("n", [gpu(0)])).on("n")
    assert (selects([expression], device), selects(["device.driver == 'x'", expression], device)) == (None, False)


def test_the_audit_flags_admin_access_and_takes_only_a_gpu_claim_for_a_request():
    claims = holding("a", "gpu-0"), holding("monitor", "gpu-1", adminAccess=True), holding("nic", "e", driver="dra.net")
    host = GpuHost(2, Runtime.read({"spec": {}}, False), dra=gpus_in(resource_slice("n", [gpu(0), gpu(1)]), *claims))
    routes = {name: [own.route for own in exposures(pod(name), host)] for name in ("a", "monitor", "nic")}
    assert routes == {"a": [], "monitor": ["admin-access"], "nic": ["image"]}


def test_admin_access_without_a_quota_is_no_use():
    usage = Usage([], [], gpus_in(holding("monitor", "gpu-0", adminAccess=True, allocationMode="All")))
    usage.add(pod("monitor"))
    usage.add_claims()
    assert usage.namespaces() == set()


def test_a_quota_may_name_a_device_class():
    typed = {" GPU.nvidia.com": "2", "big.deviceclass.resource.k8s.io/devices": 1}
    assert read_limits("gpus", typed) == {NVIDIA: 2, "big": 1}
    with pytest.raises(GpuFleetError, match=r"Under DRA, write gpu\.nvidia\.com"):
        read_limits("gpus", {"gpu.nvida.com": 1})
