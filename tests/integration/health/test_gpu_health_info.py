"""The module through the real API server, with its script in a real shell."""

import base64
import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from lab import amd_smi, containers, operands, paths, relay, site
from lab.sandbox import wait_until
from plugins.module_utils.gpu.node_reader import read_with_devices
from plugins.module_utils.insight.health import check
from plugins.module_utils.insight.health.tool_pods import tool_containers
from plugins.module_utils.kube.client import Cluster
from plugins.module_utils.kube.connection import Connection
from plugins.module_utils.kube.exec import run_in_container
from tests.support import dra
from tests.support.access import wait_for_right
from tests.support.running import failure_of, run_module, run_playbook, succeeds

NVIDIA, AMD = operands.NAMESPACES.values()
SOUND = {
    "t4": ("T4", 1),
    "v100": ("V100-SXM2-32GB", 4),
    "a10": ("A10", 1),
    "a100": ("A100-80GB-PCIe", 2),
    "l40s": ("L40S", 4),
    "h100": ("H100-80GB-HBM3", 8),
    "nvl": ("H100-NVL", 2),
    "gh200": ("GH200", 1),
    "mi210": ("MI210", 2),
    "mi300x": ("MI300X", 8),
}
WITHOUT_DRIVER_POD = {"preinstalled": "L4", "crashing": "L4", "forged": "L4", "no-exporter": "MI210", "vms": "L4"}
RUN_ACCOUNT = "system:serviceaccount:gpufleet:gpufleet-run"


@pytest.fixture(scope="module")
def lab(openshift):
    operands.install_resources(openshift)
    nodes = {**SOUND, **{name: (model, 1, False) for name, model in WITHOUT_DRIVER_POD.items()}}
    for number, (name, hardware) in enumerate(nodes.items()):
        operands.add_gpu_node(openshift, name, f"192.0.2.{100 + number}", *hardware)
    for name in ("preinstalled", "crashing", "t4"):
        operands.add_pod(openshift, name, NVIDIA, "nvidia-container-toolkit-ctr")
    operands.add_pod(
        openshift, "crashing", NVIDIA, "nvidia-driver-ctr", state={"waiting": {"reason": "CrashLoopBackOff"}}
    )
    for_vms = {"nvidia.com/gpu.workload.config": "vm-passthrough", "nvidia.com/gpu.deploy.vfio-manager": "true"}
    openshift.api.patch(openshift.api.get("Node", "vms"), {"metadata": {"labels": for_vms}})
    passed_through = {"nvidia.com/gpu": None, "nvidia.com/AD104GL_L4": "1"}
    openshift.api.set_status(
        openshift.api.get("Node", "vms"), dict.fromkeys(("capacity", "allocatable"), passed_through)
    )
    operands.add_namespace(openshift, "tenant")
    operands.add_pod(openshift, "forged", "tenant", "nvidia-driver-ctr")
    for file in ("plan.yml", "run.yml", "health.yml"):
        for item in yaml.safe_load_all((paths.CHECKOUT / "rbac" / file).read_text()):
            openshift.api.ensure(item)
    openshift.start_standins("machines")
    wait_until(lambda: may_exec(openshift, AMD), "the run's right to exec")
    wait_for_right(
        openshift, "gpufleet", "gpufleet-plan", {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}
    )
    return openshift


def may_exec(lab, namespace):
    asked = {"resource": "pods", "subresource": "exec", "verb": "create", "namespace": namespace}
    review = {"spec": {"user": RUN_ACCOUNT, "resourceAttributes": asked}}
    return lab.api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]


@pytest.fixture
def plant(lab):
    yield lambda node, conditions: containers.plant(lab.sandbox.folder, node, conditions)
    for file in lab.sandbox.folder.glob("machines/*.conditions.json"):
        file.unlink()


def connect(lab, **options):
    return Connection({"kubeconfig": str(lab.kubeconfig), **options})


def checked(lab, *nodes, timeout=60, **options):
    result = check.check_nodes(Cluster(connect(lab, **options)), {"nodes": nodes, "timeout": timeout})
    return {node["name"]: node for node in result["nodes"]}


def outcomes(node):
    return [
        (card["verdict"], card["action"], *(finding["id"] for finding in card["findings"])) for card in node["cards"]
    ]


def why_unknown(node):
    assert (node["verdict"], node["cards"]) == ("unknown", [])
    [finding] = node["findings"]
    return finding["id"]


def test_a_device_that_its_dra_driver_has_tainted_is_degraded_and_one_that_the_tool_lacks_is_missing(lab):
    taint = {"key": "gpu.nvidia.com/xid", "value": "79", "effect": "NoSchedule"}
    [card] = containers.cards_of(lab.sandbox.folder, "t4")
    device = dra.gpu(0, taints=[taint])
    device["attributes"]["resource.kubernetes.io/pciBusID"] = {"string": card.address}
    node = lab.api.get("Node", "t4")
    del node["status"]["allocatable"]["nvidia.com/gpu"]

    def read_with(*devices):
        listed = dra.gpus_in(dra.resource_slice("t4", devices))
        cluster, tools = Cluster(connect(lab)), tool_containers(Cluster(connect(lab)), ["t4"])["t4"]
        reading = check._read_node(cluster, node, read_with_devices(node, listed), tools, 60, listed)
        return check.node_result("t4", reading.cards, reading.findings)

    assert outcomes(read_with(device)) == [("degraded", "none", "device-tainted")]
    assert outcomes(read_with(dra.gpu(0), dra.gpu(1))) == [("healthy", "none"), ("failed", "reboot", "card-missing")]


def test_sound_cards_of_ten_models_get_no_finding_and_the_other_nodes_say_why_they_are_unknown(lab):
    token = {"host": lab.url, "api_key": lab.token("gpufleet", "gpufleet-run"), "ca_cert": lab.authority.certificate}
    result = succeeds(run_module("gpu_health_info", token, check=True))
    nodes = {node["name"]: node for node in result["nodes"]}
    assert not result["changed"] and list(nodes) == sorted([*SOUND, *WITHOUT_DRIVER_POD])
    for name in (*SOUND, "preinstalled"):
        made = containers.cards_of(lab.sandbox.folder, name)
        assert (nodes[name]["verdict"], outcomes(nodes[name])) == ("healthy", [("healthy", "none")] * len(made)), name
        identities = [(c["address"], c["uuid"].removeprefix("GPU-"), c["serial"]) for c in nodes[name]["cards"]]
        assert identities == [(card.address, str(card.uuid), card.serial) for card in made]
    assert {name: why_unknown(nodes[name]) for name in ("crashing", "forged", "no-exporter", "vms")} == {
        "crashing": "pod-not-running",
        "forged": "no-pod",
        "no-exporter": "no-pod",
        "vms": "cards-in-vms",
    }
    assert "CrashLoopBackOff" in nodes["crashing"]["reason"]
    assert "metricsExporter.enable" in nodes["no-exporter"]["findings"][0]["remedy"]


def test_each_card_gets_the_verdict_for_its_own_condition(lab, plant):
    conditions = ["ecc", "remap-pending", "x8", "lost", "link-down", "missing", "page-fault", "recovered"]
    plant("h100", {index: [name] for index, name in enumerate(conditions)})
    plant("mi300x", {0: ["ecc"], 1: ["hot"], 2: ["missing"], 3: ["partitioned"], 4: ["link-down"]})
    plant("l40s", {3: ["unplugged"]})
    plant("preinstalled", {0: ["gsp-timeout"]})
    plant("a10", {0: ["no-dmesg"]})
    plant("t4", {0: ["missing"]})
    plant("a100", {0: ["vfio"]})
    nodes, sound = checked(lab, "h100", "mi300x", "l40s", "preinstalled", "a10", "t4", "a100"), ("healthy", "none")
    assert outcomes(nodes["h100"]) == [
        ("failed", "reset", "ecc-uncorrectable"),
        ("degraded", "reset", "row-remap-pending"),
        ("degraded", "none", "pcie-width"),
        ("failed", "reboot", "off-the-bus"),
        ("degraded", "reset", "nvlink-down"),
        ("failed", "reboot", "card-missing"),
        *[sound] * 2,
    ]
    assert nodes["h100"]["verdict"] == "failed" and nodes["h100"]["reason"].startswith("0000:3a:00.0: uncorrectable")
    assert nodes["h100"]["cards"][3]["serial"] == containers.cards_of(lab.sandbox.folder, "h100")[3].serial
    assert outcomes(nodes["mi300x"]) == [
        ("failed", "reset", "ecc-uncorrectable"),
        ("degraded", "none", "thermal-slowdown"),
        ("failed", "reboot", "card-missing"),
        sound,
        ("degraded", "reset", "xgmi-link-down"),
        *[sound] * 3,
    ]
    assert outcomes(nodes["l40s"]) == [*[sound] * 3, ("failed", "reboot", "card-missing")]
    assert outcomes(nodes["preinstalled"]) == [("failed", "reset", "xid-119")]
    assert outcomes(nodes["a10"]) == [("unknown", "none", "unreadable")] and "dmesg" in nodes["a10"]["reason"]
    assert outcomes(nodes["a100"]) == [sound]
    assert outcomes(nodes["t4"]) == [("failed", "reboot", "card-missing")]


def test_a_tool_that_hangs_is_stopped_and_the_kernels_log_still_names_the_card(lab, plant, monkeypatch):
    monkeypatch.setattr(check, "GRACE_SECONDS", 120)
    plant("a100", {1: ["hangs", "gsp-timeout"]})
    node = checked(lab, "a100", timeout=1)["a100"]
    assert outcomes(node) == [("unknown", "none", "no-answer"), ("failed", "reset", "xid-119", "no-answer")]


def test_names_are_taken_as_typed_and_a_node_that_cannot_be_checked_is_unknown(lab):
    lab.api.set_status(lab.add_node("off", "192.0.2.99"), {"allocatable": {"nvidia.com/gpu": "1"}, "conditions": []})
    try:
        nodes = checked(lab, " T4 ", "t4.", "", "absent", "off", next(iter(site.EXISTING_NODES)))
    finally:
        lab.api.delete(lab.api.get("Node", "off"))
    assert nodes.pop("t4")["verdict"] == "healthy"
    assert list(map(why_unknown, nodes.values())) == ["no-node", "node-not-ready", "no-gpu"]
    assert "1 second or more" in failure_of(run_module("gpu_health_info", {"timeout": 0}, cluster=lab))


def test_only_the_runs_account_may_exec_and_only_in_the_operators_namespaces(lab):
    nodes = checked(lab, "t4", "mi210", impersonate_user="system:serviceaccount:gpufleet:gpufleet-plan")
    assert list(map(why_unknown, nodes.values())) == ["exec-forbidden"] * 2
    assert "pods/exec" in nodes["t4"]["reason"] and "rbac/health.yml" in nodes["t4"]["findings"][0]["remedy"]
    assert [name for name in (NVIDIA, AMD, "tenant", "gpufleet", "") if may_exec(lab, name)] == [NVIDIA, AMD]


def test_the_command_goes_through_the_connections_proxy(lab):
    tunnels = []

    class Proxy(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            tunnels.append(self.headers["Proxy-Authorization"])
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            relay._carry(self.connection, ("127.0.0.1", int(self.path.rpartition(":")[2])))

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy, contextlib.ExitStack() as stack:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        stack.callback(proxy.shutdown)
        options = {"proxy": f"http://127.0.0.1:{proxy.server_port}", "proxy_headers": {"proxy_basic_auth": "me:word"}}
        connection = connect(lab, no_proxy="example.com", **options)
        pod = lab.api.get("Pod", "nvidia-driver-ctr-t4", NVIDIA)
        ran = run_in_container(connection, pod, "nvidia-driver-ctr", ["sh", "-c", "echo a b; exit 3"], 60, 1000)
    assert ran.output == "a b\n" and ran.failure.endswith("exit status 3")
    assert tunnels == [f"Basic {base64.b64encode(b'me:word').decode()}"]


def test_a_play_gets_the_same_cards_from_the_module_and_the_filter(lab, plant, tmp_path):
    plant("mi210", {1: ["x4"]})
    cards = containers.cards_of(lab.sandbox.folder, "mi210")
    for command in amd_smi.COMMANDS:
        (tmp_path / f"{command}.json").write_text(amd_smi.output(command, cards)[0])
    saved = "query('ansible.builtin.file', *query('ansible.builtin.fileglob', folder ~ '/*.json'))"
    same = [
        f"health.nodes[0].cards == {saved} | gpufleet.openshift.gpu_health",
        "health.nodes[0].verdict == 'degraded'",
    ]
    tasks = [
        {"gpufleet.openshift.gpu_health_info": {"nodes": ["mi210"]}, "register": "health"},
        {"ansible.builtin.assert": {"that": same}},
    ]
    play = {"hosts": "localhost", "gather_facts": False, "vars": {"folder": str(tmp_path)}, "tasks": tasks}
    run = run_playbook([play], "localhost,", "-c", "local", cluster=lab)
    assert run.returncode == 0, run.output
