import itertools

import pytest

from lab import toolkit
from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.gpu.dra import NO_DRA
from plugins.module_utils.kube.merging import merge
from plugins.module_utils.stack.tenancy.audit import open_routes
from plugins.module_utils.stack.tenancy.exposure import GpuHost, exposures
from plugins.module_utils.stack.tenancy.impact import shows_gpu_use
from plugins.module_utils.stack.tenancy.request import read_limits, read_quotas
from plugins.module_utils.stack.tenancy.runtime import Runtime, env_settings
from plugins.module_utils.stack.tenancy.usage import Usage
from tests.support.tenants import container, pod

MOUNT = {"volumeMounts": [{"name": "null", "mountPath": "/var/run/nvidia-container-devices/all"}]}
SECURITY = [{}, {"privileged": True}, {"capabilities": {"add": ["SYS_ADMIN"]}}]


def policy(cdi, variable=None, mounts=None, strategy=None):
    def env(values):
        return {"env": [{"name": name, "value": value} for name, value in values.items() if value]}

    own = env({toolkit.ACCEPT_VARIABLE: variable, toolkit.ACCEPT_MOUNTS: mounts})
    return {"spec": {"cdi": {"enabled": cdi}, "toolkit": own, "devicePlugin": env({toolkit.STRATEGY: strategy})}}


POLICIES = list(
    itertools.starmap(
        policy, itertools.product([False, True], [None, "false"], [None, "true"], [None, "volume-mounts"])
    )
)


def running(item):
    return {**item, "status": {"phase": "Running"}}


def seen(settings, item, is_modern=True):
    envs = (
        toolkit.env_of({"env": toolkit.operand_env(part, settings, settings["spec"]["cdi"]["enabled"], is_modern)})
        for part in ("toolkit", "devicePlugin")
    )
    return len(toolkit.visible_gpus(item, item["spec"]["containers"][0], 4, *envs))


@pytest.mark.parametrize("settings", POLICIES)
def test_the_audit_agrees_with_the_labs_toolkit(settings):
    runtime = Runtime.read(settings, cdi_by_default=True)
    assert runtime.serves_requests == (seen(settings, pod("a", container(gpus=1))) == 1)
    for gpus, variable, security, mount, runtime_class, annotation in itertools.product(
        [None, 0, 1], [None, "all", "void", "none", ""], SECURITY, [{}, MOUNT], [None, "nvidia"], [False, True]
    ):
        item = pod(
            "a",
            container(gpus=gpus, variable=variable, securityContext=security, **mount),
            metadata={"annotations": {"cdi.k8s.io/x": "nvidia.com/gpu=all"} if annotation else {}},
            runtimeClassName=runtime_class,
            volumes=[{"name": "null", "hostPath": {"path": "/dev/null"}}],
        )
        flagged, leaks = bool(list(exposures(running(item), GpuHost(4, runtime)))), seen(settings, item) > (gpus or 0)
        assert flagged or not leaks, item
        assert leaks or not flagged or gpus, item


@pytest.mark.parametrize("settings", POLICIES)
def test_a_pod_that_had_its_gpu_has_it_after_every_step(settings):
    runtime = Runtime.read(settings, cdi_by_default=True)
    settings = policy(settings["spec"]["cdi"]["enabled"]) | {"spec": {k: dict(v) for k, v in settings["spec"].items()}}
    for (section, name), wanted in runtime.guard_steps(settings["spec"]):
        kept = [entry for entry in settings["spec"][section]["env"] if entry["name"] != name]
        settings["spec"][section]["env"] = kept + ([wanted] if wanted else [])
        assert not runtime.serves_requests or seen(settings, pod("a", container(gpus=1))) == 1
    assert Runtime.read(settings, cdi_by_default=True).is_guarded


@pytest.mark.parametrize("default", [False, True])
def test_the_guard_serves_requests_under_the_cdi_of_older_operators(default):
    spec = {**policy(True)["spec"], "cdi": {"enabled": True, "default": default}}
    guarded = {"spec": merge(spec, env_settings(Runtime.read({"spec": spec}, False).guard_steps(spec)))}
    assert [seen(guarded, pod("a", container(gpus=gpus)), is_modern=False) for gpus in (None, 1)] == [0, 1]
    by_mount = {"spec": {**policy(True, "false", "true", "volume-mounts")["spec"], "cdi": spec["cdi"]}}
    serves = seen(by_mount, pod("a", container(gpus=1)), is_modern=False) == 1
    assert Runtime.read(by_mount, False).is_guarded == serves == (not default)


@pytest.mark.parametrize(
    ("nri", "key", "value", "leaks"),
    [
        (False, "cdi.k8s.io/x", "all", True),
        (False, "cdi.k8s.io/x", "example.com/fpga=0", False),
        (True, "nvidia.cdi.k8s.io", "k8s.device-plugin.nvidia.com/gpu=3", True),
        (True, "nvidia.cdi.k8s.io/container.other", "k8s.device-plugin.nvidia.com/gpu=3", False),
    ],
)
def test_the_audit_knows_which_annotations_give_gpus(nri, key, value, leaks):
    settings = policy(True, "false")
    settings["spec"]["cdi"]["nriPluginEnabled"] = nri
    item = pod("a", container(gpus=1), metadata={"annotations": {key: value}}, runtimeClassName="nvidia")
    routes = [found.route for found in exposures(running(item), GpuHost(4, Runtime.read(settings, True)))]
    assert (seen(settings, item) > 1, routes) == (leaks, ["annotation"] * leaks)


def test_with_nri_no_runtime_class_is_blamed():
    runtime = Runtime.read({"spec": {"cdi": {"enabled": True, "nriPluginEnabled": True}}}, True)
    assert runtime.problems() == []
    assert [route["id"] for route in open_routes(runtime, False, False)] == ["privileged", "annotation"]


@pytest.mark.parametrize(
    ("item", "shows"),
    [
        (pod("a", container(image="registry.example.com/postgresql-15")), False),
        (pod("a", container(image="registry.example.com/PyTorch:2")), True),
        (pod("a", container(image="app", env=[{"name": "CUDA_VISIBLE_DEVICES", "value": "0"}])), True),
        (pod("a", container(image="app"), nodeSelector={"nvidia.com/gpu.present": "true"}), True),
        (pod("a", container(image="proxy"), container("model", gpus=1), runtimeClassName="nvidia"), False),
    ],
)
def test_signs_that_a_container_uses_a_gpu_unasked(item, shows):
    assert shows_gpu_use(item, item["spec"]["containers"][0], Runtime.read(policy(False), True)) == shows


def test_a_namespace_may_be_named_twice_only_with_the_same_quota():
    def quotas(*counts):
        return read_quotas({"namespaces": ["a", f"b{n}"], "selector": None, "gpus": c} for n, c in enumerate(counts))

    assert len(quotas(2, "2")) == 2
    with pytest.raises(GpuFleetError, match="Two quotas give a different limits"):
        quotas(2, 3)


def test_only_running_containers_count_and_each_by_itself():
    item = pod(
        "a",
        container(gpus=1),
        container("ended"),
        initContainers=[container("init"), container("sidecar", restartPolicy="Always")],
        ephemeralContainers=[container("debug")],
        restartPolicy="Never",
    )
    item["status"] = {"phase": "Running", "containerStatuses": [{"name": "ended", "state": {"terminated": {}}}]}
    host = GpuHost(4, Runtime.read(policy(False), True))
    assert [found.container for found in exposures(item, host)] == ["sidecar", "debug"]
    assert list(exposures({**item, "status": {"phase": "Pending"}}, host)) == []


@pytest.mark.parametrize(
    ("spec", "by_default", "cdi"), [({}, True, True), ({}, False, False), ({"cdi": {"enabled": False}}, True, False)]
)
def test_cdi_follows_the_stored_value_before_the_release(spec, by_default, cdi):
    assert Runtime.read({"spec": spec}, by_default).cdi == cdi


def test_the_lowest_quota_counts_and_one_that_limits_nothing_is_named():
    def quota(hard, **spec):
        return {"metadata": {"name": "q", "namespace": "a"}, "spec": {"hard": hard, **spec}}

    key, mig = "requests.nvidia.com/gpu", "requests.nvidia.com/mig-1g.10gb"
    quotas = [quota({key: "4", mig: "1k"}), quota({key: "2"}), quota({key: "0"}, scopes=["Terminating"])]
    described = Usage([*quotas, quota({"limits.amd.com/gpu": "1"})], [], NO_DRA).describe("a", [])
    assert described["free"] == {"nvidia.com/gpu": 2, "nvidia.com/mig-1g.10gb": 1000}
    assert "only for some pods" in described["notes"][0] and "write requests.amd.com/gpu" in described["notes"][1]


@pytest.mark.parametrize(
    ("typed", "limits"),
    [(0, {"*": 0}), (" 2", {"*": 2}), ("", {}), ({"Requests.AMD.com/gpu": "1"}, {"amd.com/gpu": 1})],
)
def test_quotas_as_typed(typed, limits):
    assert read_limits("quota", typed) == limits


@pytest.mark.parametrize("typed", [-1, 1.5, False, "two", {"cpu": 1}, [1]])
def test_a_quota_that_is_no_count_is_refused(typed):
    with pytest.raises(GpuFleetError, match="quota"):
        read_limits("quota", typed)


def test_a_cluster_quota_is_shared_by_its_namespaces():
    members = {"namespaces": [{"namespace": name} for name in "ab"]}
    usage = Usage([], [{"spec": {"quota": {"hard": {"requests.nvidia.com/gpu": "3"}}}, "status": members}], NO_DRA)
    usage.add(pod("b", container(gpus=2)))
    assert [usage.describe("a", [])[key] for key in ("quota", "free")] == [{"nvidia.com/gpu": 3}, {"nvidia.com/gpu": 1}]
