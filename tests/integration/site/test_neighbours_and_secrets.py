"""Two runs at once, a server that is away, and secrets in all that a run leaves."""

import base64
import json
import re
import tarfile
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from lab import legacy_workloads
from lab.api import manifest
from lab.scenarios import KVM_1, KVM_2, SERVICES_HOST, STANDINS, Lab, gpu_node
from lab.servers import redfish
from lab.servers.bind import DynamicBind
from tests.support.access import token_with
from tests.support.running import run_playbook
from tests.support.servers import assert_gpu_node

SITE = "gpufleet.openshift.site"
AWAY = {"ansible_connection": "local", "ansible_remote_tmp": "/proc/no-such-folder"}


def test_two_runs_at_once_share_the_servers_and_no_card(lab):
    inventories = [lab.inventory_with(gpu_node(1, KVM_1, "L40S", 2)), lab.inventory_with(gpu_node(2, KVM_1, "L40S"))]
    with ThreadPoolExecutor() as pool:
        for run in pool.map(lambda inventory: run_playbook(SITE, inventory), inventories):
            assert run.returncode == 0, run.output[-8000:]
    for number, count in ((1, 2), (2, 1)):
        cards = ["10de:26b9", "10de:22ba"] * count
        assert_gpu_node(lab, f"gpu-{number}.ocp4.example.com", f"192.0.2.3{number}", KVM_1, cards, count)
    domains = "".join(lab.hypervisors[KVM_1].virsh("dumpxml", f"gpu-{number}.ocp4.example.com") for number in (1, 2))
    devices = re.findall(r"<source>\s*(<address [^>]+>)", domains)
    assert len(devices) == len(set(devices)) == 6


def test_nodes_finish_beside_one_whose_dns_server_and_one_whose_hypervisor_is_away(lab):
    nodes = (
        gpu_node(3, KVM_2, "T4", dns_records_host="ns-away") | gpu_node(4, "kvm-away", "T4") | gpu_node(5, KVM_2, "T4")
    )
    inventory = lab.inventory_with(nodes)
    inventory["all"]["hosts"] |= {"ns-away": AWAY, "kvm-away": AWAY}
    run = run_playbook(SITE, inventory, env={"ANSIBLE_PIPELINING": "false"}, report=True)
    dns, hypervisor = (
        run.errors[stage, f"gpu-{n}.ocp4.example.com"] for n, stage in ((3, "dns_records"), (4, "passthrough_vm"))
    )
    assert run.returncode and "ns-away: It is unreachable" in dns and "kvm-away: It is unreachable" in hypervisor
    assert_gpu_node(lab, "gpu-5.ocp4.example.com", "192.0.2.35", KVM_2, ["10de:1eb8"], 1)


def spellings(secret):
    """Base64 in each of its three alignments, without the characters that depend on the neighbours."""
    encoded = [base64.b64encode(b"x" * shift + secret.encode()).decode()[4:-4] for shift in range(3)]
    return [secret, quote(secret, safe=""), *encoded]


@pytest.mark.deep
def test_no_secret_is_in_the_output_the_reports_the_bundle_or_temporary_files(sandbox, tmp_path):
    lab = Lab(sandbox)
    lab.dns = DynamicBind(sandbox)
    lab.start_site("current")
    lab.cluster.start_standins(*STANDINS)
    cluster, bmc, mac = lab.cluster, redfish.Bmc(sandbox), "b8:ce:f6:00:00:02"
    bmc.start({mac: "T4"})
    redfish.make_iso(cluster)
    stored = cluster.api.get("Secret", cluster.release.ignition_secret, "openshift-machine-api")
    ignition = {
        **json.loads(base64.b64decode(stored["data"]["userData"])),
        "passwd": {"marker": "ignition/marker+7f3a9c"},
    }
    cluster.api.patch(
        manifest("Secret", *map(stored["metadata"].get, ("name", "namespace"))),
        {"stringData": {"userData": json.dumps(ignition)}},
    )
    token = token_with(cluster, [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}])
    entitlement = legacy_workloads.entitlement_pem().decode()
    key_line = entitlement.partition("PRIVATE KEY-----\n")[2].splitlines()[0]
    secrets = [token[-40:], lab.dns.secret, key_line, redfish.PASSWORD, ignition["passwd"]["marker"], "pr0xy-w0rd"]

    out, temporary = tmp_path / "out", tmp_path / "temporary"
    temporary.mkdir()
    settings = {
        **bmc.role_vars(),
        "bare_metal_delegate": SERVICES_HOST,
        "bare_metal_install": "gpu-2.ocp4.example.com",
        "entitlement_content": entitlement,
        "nvidia_operator_cluster_policy": {
            "driver": {"env": [{"name": "HTTPS_PROXY", "value": "http://me:pr0xy-w0rd@proxy.example.com:3128"}]}
        },
        "gpu_cluster_connection": {
            "host": cluster.url,
            "api_key": token,
            "ca_cert": str(cluster.authority.certificate),
        },
        "report_dir": str(out),
        "diagnosis_bundle": str(out / "bundle.tar.gz"),
    }
    nodes = gpu_node(1, KVM_2, "T4") | gpu_node(2, "", "T4", gpu_node_provider="redfish", gpu_node_mac=mac)
    env = dict.fromkeys(("TMPDIR", "ANSIBLE_LOCAL_TEMP", "ANSIBLE_REMOTE_TMP"), str(temporary))
    texts = {}
    for playbook in ("plan", "site", "diagnose"):
        run = run_playbook(
            f"gpufleet.openshift.{playbook}", lab.inventory_with(nodes, settings), "-vvv", "--diff", env=env
        )
        assert run.returncode == 0, run.failed_tasks
        texts[playbook] = run.output
    with tarfile.open(out / "bundle.tar.gz") as tar:
        texts |= {member.name: tar.extractfile(member).read().decode() for member in tar}
    texts |= {str(file): file.read_text(errors="replace") for file in tmp_path.rglob("*") if file.is_file()}
    assert len(texts) > 20

    # Ansible wraps long lines.
    found = [
        (name, form)
        for name, text in texts.items()
        for s in secrets
        for form in spellings(s)
        if form in "".join(text.split())
    ]
    assert found == []
