"""The real DaemonSet controller and scheduler place the agents; a stand-in kubelet runs them."""

import base64
import json

import pytest

from lab.api import manifest
from lab.sandbox import wait_until
from tests.support.running import failure_of, run_module, run_playbook, succeeds

NFD = "feature.node.kubernetes.io/"
IMAGES = {kind: f"registry.example.com/agent:{kind}" for kind in ("nvidia", "amd", "none")}
# node: its PCI labels, its taint, and the kind of agent that it is to get
NODES = {
    "l40s": (["10de", "1a03"], None, "nvidia"),
    "h100": (["0302_10de", "0680_10de"], "nvidia.com/gpu", "nvidia"),
    "workstation": (["0300_10de"], None, "nvidia"),
    "mi210": (["0380_1002"], None, "amd"),
    "mi300x": (["1200_1002"], "amd.com/gpu", "amd"),
    "mi325x": (["1002"], None, "amd"),
    "bmc-video": (["0300_1a03", "0200_8086"], None, "none"),
}
PLACEMENT = {name: [IMAGES[kind]] for name, (_, _, kind) in NODES.items()} | {
    f"compute-{number}": [IMAGES["none"]] for number in range(3)
}


@pytest.fixture(scope="module")
def fleet(openshift):
    for name, (devices, taint, _) in NODES.items():
        labels = {f"{NFD}pci-{device}.present": "true" for device in devices}
        taints = [{"key": taint, "value": "yes", "effect": "NoSchedule"}] if taint else []
        node = openshift.add_node(name, "192.0.2.50")
        openshift.api.patch(node, {"metadata": {"labels": labels}, "spec": {"taints": taints}})
    # Untainted, as in a compact cluster, so that only the affinity keeps the agent off them.
    openshift.add_node("compact-0", "192.0.2.51", ["master", "worker"])
    openshift.add_node("compact-1", "192.0.2.52", ["control-plane", "worker"])
    openshift.start_standins("pods")
    return openshift


def agents(cluster, namespace, check=False, **arguments):
    arguments = {"name": "agent", "namespace": namespace, "images": {"amd": IMAGES["amd"]}, **arguments}
    return run_module("_gpu_agent_sets", arguments, cluster=cluster, check=check, diff=True)


def placement(cluster, namespace):
    images = {}
    for pod in cluster.api.list("Pod", namespace):
        images.setdefault(pod["spec"].get("nodeName"), []).append(pod["spec"]["containers"][0]["image"])
    return images


def names(cluster, kind, namespace):
    return [item["metadata"]["name"] for item in cluster.api.list(kind, namespace)]


def pod_spec(cluster, namespace, kind):
    return cluster.api.get("DaemonSet", f"agent-{kind}", namespace)["spec"]["template"]["spec"]


def earlier_agent(cluster, namespace, name="old", **metadata):
    cluster.api.ensure(manifest("Namespace", namespace))
    pod = {"nodeSelector": {"no": "where"}, "containers": [{"name": "old", "image": "example.com/old"}]}
    spec = {
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
    }
    return cluster.api.create(manifest("DaemonSet", name, namespace, metadata, spec=spec))


def test_each_node_gets_exactly_its_agent_under_restricted_admission(fleet):
    restricted = {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    fleet.api.create(manifest("Namespace", "gpu-agents", metadata=restricted))
    variables = {
        "gpu_agents_images": IMAGES,
        "gpu_agents_privileged": "false",
        "gpu_agents_retire": "",
        "gpu_agents_overrides": {"all": {"container": {"resources": {"requests": {"cpu": 0.5}}}}},
    }
    show = {"debug": {"msg": "{{ ' AMD' | gpufleet.openshift.gpu_affinity }}"}}
    role = {"role": "gpufleet.openshift.gpu_agents", "vars": variables}
    play = [{"hosts": "localhost", "gather_facts": False, "roles": [role], "tasks": [show]}]
    run = run_playbook(play, {}, "--diff", cluster=fleet)
    assert (run.returncode, run.changed) == (0, 1), run.output
    assert placement(fleet, "gpu-agents") == PLACEMENT
    assert names(fleet, "RoleBinding", "gpu-agents") == []
    assert "pci-1200_1002.present" in run.output.partition("TASK [debug]")[2]

    writes = len(fleet.writes())
    assert run_playbook(play, {}, cluster=fleet).changed == 0
    assert len(fleet.writes()) == writes


def test_a_plan_or_a_mistake_writes_nothing(fleet):
    earlier_agent(fleet, "taken", "agent-amd")
    earlier_agent(fleet, "taken", "synced", annotations={"argocd.argoproj.io/tracking-id": "agents"})
    baseline = {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}
    fleet.api.create(manifest("Namespace", "guarded", metadata=baseline))
    writes = len(fleet.writes())
    assert "admits no privileged" in failure_of(agents(fleet, "guarded", management_libraries=["amd"], privileged=True))
    assert succeeds(agents(fleet, "planned", check=True))["actions"] == [
        "create Namespace planned",
        "create ServiceAccount planned/agent",
        "create DaemonSet planned/agent-amd",
    ]
    for arguments, cause in [
        ({"management_libraries": ["amd"]}, "privileged: true"),
        ({"overrides": {"amd": {"container": {"securityContext": {"privileged": True}}}}}, "privileged: true"),
        ({"overrides": {"all": {"container": {"arg": ["-v"]}}}}, "containers[0].arg"),
        ({"overrides": {"all": {"env": []}}}, "overrides.all takes the keys"),
        ({"images": {"intel": "example.com/agent"}}, "not 'intel'"),
        ({"images": {"amd": " "}}, "at least one"),
        ({"retire": ["taken/synced"]}, "Argo CD would bring"),
    ]:
        assert cause in failure_of(agents(fleet, "planned", **arguments))
    assert "left alone" in failure_of(agents(fleet, "taken"))
    assert len(fleet.writes()) == writes


def test_privileges_go_to_the_agents_account_alone_and_end_with_the_consent(fleet):
    rule = {"apiGroups": ["security.openshift.io"], "resources": ["securitycontextconstraints"], "verbs": ["use"]}
    fleet.api.create(manifest("ClusterRole", "system:openshift:scc:privileged", rules=[rule]))
    runtime = {"metadata": {"name": "nvidia"}, "handler": "nvidia"}
    fleet.api.request("POST", "/apis/node.k8s.io/v1/runtimeclasses", runtime)

    def may_be_privileged(account):
        use = {"namespace": "watch", "group": rule["apiGroups"][0], "resource": rule["resources"][0], "verb": "use"}
        review = {"spec": {"user": f"system:serviceaccount:watch:{account}", "resourceAttributes": use}}
        return fleet.api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"][
            "allowed"
        ]

    overrides = {"nvidia": {"container": {"env": [{"name": "LEVEL", "value": "2"}]}}}
    wanted = {"images": IMAGES, "management_libraries": "nvidia, amd", "privileged": True, "overrides": overrides}
    succeeds(agents(fleet, "watch", **wanted))
    assert may_be_privileged("agent") and not may_be_privileged("default")
    nvidia, amd, plain = (pod_spec(fleet, "watch", kind) for kind in IMAGES)
    env = {entry["name"]: entry.get("value") for entry in nvidia["containers"][0]["env"]}
    assert (env["NVIDIA_VISIBLE_DEVICES"], env["LEVEL"], nvidia["runtimeClassName"]) == ("all", "2", "nvidia")
    assert nvidia["containers"][0]["resources"] == {}
    assert [volume["hostPath"]["path"] for volume in amd["volumes"]] == ["/dev/kfd", "/dev/dri"]
    assert [bool(s["containers"][0]["securityContext"].get("privileged")) for s in (nvidia, amd, plain)] == [1, 1, 0]

    succeeds(agents(fleet, "watch"))
    assert "volumes" not in pod_spec(fleet, "watch", "amd")
    assert names(fleet, "DaemonSet", "watch") == ["agent-amd"]
    wait_until(lambda: not may_be_privileged("agent"), "the privilege to end")

    assert succeeds(agents(fleet, "watch", state="absent"))["changed"]
    assert names(fleet, "DaemonSet", "watch") == [] and not agents(fleet, "watch", state="absent")["changed"]


def test_the_earlier_agent_is_retired_only_once_the_new_one_is_ready(fleet):
    old = earlier_agent(fleet, "swap")
    said = failure_of(agents(fleet, "swap", retire=["old"], images={"amd": "missing.example.com/agent"}))
    assert "ImagePullBackOff" in said and "was not retired" in said
    assert "old" in names(fleet, "DaemonSet", "swap")

    assert succeeds(agents(fleet, "swap", retire=["old"]))["daemon_sets"] == [{"name": "swap/agent-amd", "nodes": 3}]
    assert names(fleet, "DaemonSet", "swap") == ["agent-amd"]
    (backup,) = fleet.api.list("Secret", "swap")
    assert not agents(fleet, "swap", retire=["old"])["changed"]
    assert fleet.api.create(json.loads(base64.b64decode(backup["data"]["daemonset.json"])))["spec"] == old["spec"]


def test_a_node_that_is_down_does_not_hold_the_rollout_up(fleet):
    node = fleet.api.get("Node", "mi210")
    fleet.api.set_status(node, {"conditions": [{"type": "Ready", "status": "Unknown"}]})
    try:
        succeeds(agents(fleet, "outage"))
    finally:
        fleet.api.set_status(node, {"conditions": node["status"]["conditions"]})
