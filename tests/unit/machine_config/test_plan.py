import base64
import gzip

import pytest

from lab.api import timestamp
from lab.standins.rendering import contents, file_config
from plugins.module_utils.cluster.machine_config.gpu_pool import gpu_pool_name, new_pool
from plugins.module_utils.cluster.machine_config.ignition import File
from plugins.module_utils.cluster.machine_config.plan import make_plan
from plugins.module_utils.cluster.machine_config.request import Config, Options, read_configs
from plugins.module_utils.cluster.pools import PREFIX, max_unavailable, members_by_pool
from plugins.module_utils.consent import Consent
from plugins.module_utils.errors import GpuFleetError
from tests.support import dra
from tests.unit.machine_config.clusters import actions, settled

WORKERS_REBOOT = {"w1": "reboot", "w2": "reboot"}


def plan(state, pool="worker", path="/etc/x", name="99-x", also=(), **options):
    return make_plan(state, [Config(name, pool, (File(path, b"x"),))], Options(**options), also)


def test_a_worker_config_reaches_the_custom_pools_too():
    state = settled(new_pool("infra"), i1=["worker", "infra"])
    assert actions(plan(state)) == WORKERS_REBOOT | {"i1": "reboot"}
    assert actions(plan(state, "infra")) == {"i1": "reboot"}


@pytest.mark.parametrize(
    ("path", "action"),
    [("/etc/app/a.conf", None), ("/etc/app/deep/b.conf", "drain"), ("/etc/application", "reboot")],
)
def test_the_longest_path_of_the_disruption_policy_decides(path, action):
    state = settled()
    state.disruption_policy = {"/etc/app": {"Restart"}, "/etc/app/deep": {"Drain", "Reload"}}
    assert actions(plan(state, path=path)).get("w1") == action


def test_the_pull_secret_needs_no_reboot_from_4_7():
    assert actions(plan(settled(), path="/var/lib/kubelet/config.json")) == {}
    assert actions(plan(settled(version=(4, 6, 1)), path="/var/lib/kubelet/config.json")) == WORKERS_REBOOT


@pytest.mark.parametrize(
    "contents",
    [
        {"source": "data:,%78"},
        {"source": f"data:;base64,{base64.b64encode(gzip.compress(b'x')).decode()}", "compression": "gzip"},
    ],
)
def test_the_same_bytes_in_another_encoding_reboot_nothing(contents):
    old = file_config("50-x", "worker", "/etc/x", b"", spec="2.2.0")
    old["spec"]["config"]["storage"]["files"][0]["contents"] = contents
    assert actions(plan(settled(old))) == {}
    assert plan(settled(old), name="50-x").writes == []


def test_kernel_arguments_reboot_when_added_and_when_removed():
    assert actions(make_plan(settled(), [Config("99-x", "worker", (), ("quiet",))], Options())) == WORKERS_REBOOT
    old = file_config("99-x", "worker", "/etc/x", b"x")
    old["spec"]["kernelArguments"] = ["quiet"]
    changed = plan(settled(old))
    assert actions(changed) == WORKERS_REBOOT
    assert not changed.pools[0].goal.is_in(settled(old).rendered["rendered-worker"])


@pytest.mark.parametrize(("version", "refused"), [((4, 14, 0), True), ((4, 15, 0), False)])
def test_a_config_that_another_overrides_is_refused(version, refused):
    state = settled(
        new_pool("gpu"), file_config("99-zz", "worker", "/etc/x", b"y"), version=version, g1=["worker", "gpu"]
    )
    assert ["99-zz overrides /etc/x" in refusal for refusal in plan(state, "gpu").refusals] == [True] * refused


def test_a_degraded_pool_is_refused_unless_allowed():
    state = settled()
    state.nodes["w2"]["metadata"]["annotations"] |= {
        f"{PREFIX}state": "Degraded",
        f"{PREFIX}reason": "content mismatch",
    }
    assert "is degraded (w2: content mismatch)" in plan(state).refusals[0]
    assert plan(state, allow=frozenset(["degraded"])).refusals == []


@pytest.mark.parametrize(
    ("since", "refused"), [(timestamp(), False), ("2020-01-01T00:00:00Z", True)], ids=["now", "old"]
)
def test_a_node_that_never_came_back_from_its_update_stalls_the_pool(since, refused):
    state = settled()
    state.nodes["w1"]["metadata"]["annotations"] |= {f"{PREFIX}state": "Working", f"{PREFIX}desiredConfig": "next"}
    state.nodes["w1"]["status"]["conditions"] = [{"type": "Ready", "status": "Unknown", "lastTransitionTime": since}]
    assert ["is stalled: w1 is not Ready" in refusal for refusal in plan(state).refusals] == [True] * refused


def test_what_is_already_rolled_out_minds_no_pause_or_cordon():
    state = settled(file_config("99-x", "worker", "/etc/x", b"x"))
    state.pools["worker"]["spec"]["paused"] = state.nodes["w1"]["spec"]["unschedulable"] = True
    assert (plan(state).active, plan(state).refusals) == ([], [])


def test_a_new_node_joins_and_an_existing_one_needs_consent():
    state = settled(new=["worker"])
    state.nodes["new"]["metadata"]["creationTimestamp"] = timestamp()
    careful = plan(state, "", nodes=("new",), also=["w1"])
    assert (actions(careful), careful.refusals) == ({"new": "reboot"}, [])
    assert careful.labels == {"new": {"node-role.kubernetes.io/gpu": ""}}
    assert careful.warnings[0].startswith("w1 is an existing node")
    assert set(actions(plan(state, "", nodes=("new",), also=["w1"], consent=Consent(everywhere=True)))) == {"new", "w1"}
    state.nodes["new"]["status"]["allocatable"]["nvidia.com/gpu"] = "1"
    assert plan(state, "", nodes=("new",)).refusals[0].startswith("new is an existing node")


def test_a_young_node_that_offers_gpus_through_dra_is_not_new():
    state = settled(new=["worker"])
    state.nodes["new"]["metadata"]["creationTimestamp"] = timestamp()
    state.dra = dra.gpus_in(dra.resource_slice("new", [dra.gpu(0)]))
    assert plan(state, "", nodes=("new",)).refusals[0].startswith("new is an existing node")


def test_a_node_of_another_custom_pool_is_refused():
    state = settled(new_pool("infra"), i1=["worker", "infra"])
    assert (
        "i1 is in the custom pool infra" in plan(state, "", nodes=("i1",), consent=Consent(everywhere=True)).refusals[0]
    )


def test_a_new_pool_takes_a_node_that_has_its_label_only_with_consent():
    state = settled(old=["worker", "gpu"])
    assert "would move and reboot it" in plan(state, "", nodes=("new",)).refusals[0]
    agreed = plan(state, "", nodes=("new",), consent=Consent(everywhere=True))
    assert (actions(agreed), agreed.refusals) == ({"old": "reboot"}, [])


def test_a_new_pool_puts_no_node_in_two_pools():
    state = settled(new_pool("infra"), old=["worker", "infra", "gpu"])
    assert "two custom pools" in plan(state, "", nodes=("new",), consent=Consent(everywhere=True)).refusals[0]


def test_an_existing_gpu_pool_is_adopted_with_its_own_labels():
    theirs = new_pool("worker-gpu")
    theirs["spec"]["machineConfigSelector"]["matchExpressions"][0]["values"] = ["worker", "accelerated"]
    adopted = plan(settled(theirs), "", nodes=("w1",), consent=Consent(everywhere=True))
    assert adopted.labels == {"w1": {"node-role.kubernetes.io/worker-gpu": ""}}
    assert adopted.writes[0].after["metadata"]["labels"][f"{PREFIX}role"] == "accelerated"
    assert [(pool.name, pool.is_new) for pool in adopted.pools] == [("worker-gpu", False)]
    assert gpu_pool_name(["worker", "non-gpu"]) == "gpu"
    with pytest.raises(GpuFleetError, match="could each be"):
        gpu_pool_name(["gpu-a100", "gpu-t4"])


def test_what_would_reach_no_node():
    assert "would reach no node" in plan(settled(), "").refusals[0]
    assert plan(settled(), "", allow=frozenset(["no_nodes"])).refusals == []
    assert "control would not get 99-x: its pool is master" in plan(settled(), nodes=("control",)).refusals[0]
    with pytest.raises(GpuFleetError, match="no pool wroker"):
        plan(settled(), "wroker")


@pytest.mark.parametrize(
    ("annotation", "said"),
    [
        (f"{PREFIX}generated-by-controller-version", "generated by the operator"),
        ("argocd.argoproj.io/tracking-id", "Argo CD"),
    ],
)
def test_configs_with_another_owner_are_left_alone(annotation, said):
    theirs = file_config("99-x", "worker", "/etc/x", b"y")
    theirs["metadata"]["annotations"] = {annotation: "x"}
    assert said in plan(settled(theirs)).refusals[0]


def test_an_edit_keeps_the_units_of_a_config():
    theirs = file_config("99-x", "worker", "/etc/x", b"y")
    theirs["spec"]["config"]["systemd"] = units = {"units": [{"name": "x.service"}]}
    assert plan(settled(theirs)).writes[0].after["spec"]["config"]["systemd"] == units


def test_the_order_of_a_pool_and_its_width():
    state = settled(w3=["worker"], w4=["worker"])
    state.nodes["w2"]["metadata"]["creationTimestamp"] = "2019-01-01T00:00:00Z"
    for name, zone in (("w3", "b"), ("w4", "a")):
        state.nodes[name]["metadata"]["labels"]["topology.kubernetes.io/zone"] = zone
    members = members_by_pool(state.nodes.values(), state.pools.values())["worker"]
    assert [node["metadata"]["name"] for node in members] == ["w4", "w3", "w2", "w1"]
    assert [max_unavailable({"spec": {"maxUnavailable": given}}, 9) for given in (None, 0, 3, "10%", "50%")] == [
        1,
        1,
        3,
        1,
        4,
    ]


def read(**file):
    files = [{"path": "/etc/x", "content": "x", "mode": None, **file}]
    [config] = read_configs(
        [{"name": " 99-X ", "pool": None, "files": files, "kernel_arguments": [], "state": None}], "present"
    )
    assert config.name == "99-x"
    return config.files[0]


@pytest.mark.parametrize(
    ("given", "mode"), [(None, 0o644), ("0600", 0o600), ("755", 0o755), (420, 0o644), (" 0o440 ", 0o440)]
)
def test_modes(given, mode):
    assert read(mode=given).mode == mode


@pytest.mark.parametrize(
    "file",
    [
        {"mode": 644},
        {"mode": 400},
        {"mode": "rw"},
        {"mode": True},
        {"path": "etc/x"},
        {"path": "/etc/../x"},
        {"path": "/usr/bin/x"},
    ],
)
def test_unclear_files_are_refused(file):
    with pytest.raises(GpuFleetError):
        read(**file)


def test_a_pool_whose_node_selector_asks_for_nothing_has_no_nodes():
    pool = new_pool("odd")
    pool["spec"]["nodeSelector"] = {"matchLabels": {}}
    state = settled(pool)
    assert members_by_pool(state.nodes.values(), state.pools.values())["odd"] == []


def test_before_4_11_a_file_does_not_inherit_the_compression_of_the_one_it_replaces():
    packed = file_config("50-packed", "worker", "/etc/x", gzip.compress(b"old"))
    packed["spec"]["config"]["storage"]["files"][0]["contents"]["compression"] = "gzip"
    [write] = plan(settled(packed, version=(4, 10, 3))).writes
    after = settled(packed, write.after, version=(4, 10, 3))
    assert contents(after.rendered["rendered-worker"]["spec"])["/etc/x"] == b"x"
