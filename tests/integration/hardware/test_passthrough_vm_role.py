import base64
import json
import re

import pytest

from lab.hardware import gpus_among
from lab.openshift import MCO_NAMESPACE, OpenShift
from lab.sandbox import Sandbox
from lab.servers.image_mirror import ImageMirror
from lab.servers.libvirt import Hypervisor
from tests.support.running import failure_of, run_module, run_playbook, succeeds

SECRETS = "openshift-machine-api"


@pytest.fixture(scope="module")
def cluster():
    with Sandbox.temporary() as sandbox:
        cluster = OpenShift(sandbox)
        cluster.install(nodes=False)
        ImageMirror(sandbox).start(cluster)
        yield cluster


def start_hypervisor(cluster, name, cards):
    hypervisor = Hypervisor(cluster.sandbox, name)
    hypervisor.start(cards)
    return hypervisor


def node(number, hypervisor, model="L40S", **variables):
    own = {
        "gpu_node_ip": f"192.0.2.{30 + number}",
        "gpu_node_hypervisor": hypervisor,
        "gpu_node_gpus": {"model": model},
    }
    return {f"gpu-{number}.ocp4.example.com": own | variables}


def run_role(cluster, nodes, hypervisors, *options, entries=("main",)):
    tasks = [{"import_role": {"name": "gpufleet.openshift.passthrough_vm", "tasks_from": name}} for name in entries]
    play = {"hosts": "gpu_nodes", "gather_facts": False, "tasks": tasks}
    inventory = {"gpu_nodes": {"hosts": nodes}, "hypervisors": {"hosts": hypervisors}}
    return run_playbook([play], inventory, *options, cluster=cluster)


def user_data(cluster):
    return cluster.api.get("Secret", "worker-user-data-managed", SECRETS)["data"]["userData"]


def test_plan_then_vms_on_two_hypervisors_then_nothing_and_never_the_ignition(cluster):
    first, second = start_hypervisor(cluster, "kvm-1", ["L40S", "L40S"]), start_hypervisor(cluster, "kvm-2", ["T4"])
    hypervisors = {"kvm-1": first.host_vars(), "kvm-2": second.host_vars() | {"passthrough_vm_autostart": "false"}}
    manual = node(4, "", gpu_node_provider="manual", gpu_node_mac="52:54:00:aa:00:04")
    nodes = manual | node(1, "kvm-1", passthrough_vm_cpus="4") | node(2, "kvm-1") | node(3, "kvm-2", "t4")
    mirror = ImageMirror(cluster.sandbox)
    downloads = mirror.downloads()

    plan = run_role(cluster, nodes, hypervisors, "--check", "--diff")
    assert (plan.returncode, plan.changed) == (0, 2), plan.output
    assert "Secure Boot off" in plan.output
    assert first.virsh("list", "--all", "--name").split() == []
    assert not first.images.exists()
    assert mirror.downloads() == downloads

    made = run_role(cluster, nodes, hypervisors, "-vvv", "--diff")
    assert made.returncode == 0, made.output
    guests = first.running_guests() + second.running_guests()
    assert {guest.name[:5]: [card.name for card in gpus_among(guest.devices)] for guest in guests} == {
        "gpu-1": ["L40S"],
        "gpu-2": ["L40S"],
        "gpu-3": ["T4"],
    }
    ignition = base64.b64decode(user_data(cluster)).decode()
    assert {guest.ignition for guest in guests} == {ignition}
    authority = json.loads(ignition)["ignition"]["security"]["tls"]["certificateAuthorities"][0]["source"]
    for secret in (user_data(cluster)[:40], authority[-80:-40], ":22623"):
        assert secret not in made.output
    assert mirror.downloads() == downloads + 2
    assert [first.virsh("vcpucount", f"gpu-{n}.ocp4.example.com", "--active").strip() for n in (1, 2)] == ["4", "8"]
    assert second.virsh("list", "--autostart", "--name").split() == []

    again = run_role(cluster, nodes, hypervisors, entries=("preflight", "main"))
    assert (again.returncode, again.changed) == (0, 0), again.output

    # None has joined, and no node leads to kvm-2 any more.
    moved = run_role(cluster, node(3, "kvm-1", "t4"), hypervisors, entries=("preflight",))
    assert "gpu-3.ocp4.example.com has a running VM on kvm-2" in "".join(moved.failed_tasks.values()), moved.output


def test_a_full_or_unreachable_hypervisor_fails_only_its_nodes(cluster):
    hypervisor = start_hypervisor(cluster, "kvm-3", ["L40S"])
    # A stand-in for ssh that fails as ssh does, so that nothing is contacted.
    cluster.sandbox.write_program("failing-ssh", ["sh", "-c", "echo No route to host >&2; exit 255"])
    gone = {"ansible_connection": "ssh", "ansible_ssh_executable": str(cluster.sandbox.folder / "bin/failing-ssh")}
    hypervisors = {"kvm-3": hypervisor.host_vars(), "kvm-gone": gone}
    nodes = node(1, "kvm-3", "H200") | node(2, "kvm-3") | node(3, "kvm-gone") | node(4, "kvm-gone")

    looked = run_role(cluster, nodes, hypervisors, entries=("preflight",))
    assert (looked.returncode, looked.changed) == (2, 0), looked.output
    assert not hypervisor.images.exists()

    made = run_role(cluster, nodes, hypervisors)
    assert [guest.name for guest in hypervisor.running_guests()] == ["gpu-2.ocp4.example.com"]
    for run in (looked, made):
        said = " ".join(run.failed_tasks.values())
        assert re.search(r"gpu-1\S+ FAILED[^[]*On kvm-3: There is no free card", said)
        assert "fatal: [gpu-2" not in said
        for number in (3, 4):
            assert re.search(rf"gpu-{number}\S+ FAILED[^[]*On kvm-gone: It is unreachable", said)


def test_a_missing_secret_or_image_is_named_despite_no_log(cluster):
    hypervisors = {"kvm-4": start_hypervisor(cluster, "kvm-4", ["L40S"]).host_vars()}
    run = run_role(cluster, node(1, "kvm-4"), hypervisors, "-e", "passthrough_vm_ignition_secret=gpu-user-data")
    assert "has no Secret gpu-user-data" in "".join(run.failed_tasks.values()), run.output

    config_map = cluster.api.get("ConfigMap", "coreos-bootimages", MCO_NAMESPACE)
    cluster.api.patch(config_map, {"data": {"stream": "{}"}})
    run = run_role(cluster, node(1, "kvm-4"), hypervisors, entries=("preflight",))
    cluster.api.patch(config_map, {"data": config_map["data"]})
    assert "coreos-bootimages names no qemu image. Set passthrough_vm_image" in "".join(run.failed_tasks.values())


def test_the_installers_secret_is_the_fallback_unless_it_is_of_spec_2(cluster):
    managed = cluster.api.get("Secret", "worker-user-data-managed", SECRETS)
    installers = cluster.api.create(managed | {"metadata": {"name": "worker-user-data", "namespace": SECRETS}})
    assert succeeds(run_module("_node_boot_info", {}, cluster=cluster))["ignition_secret"].endswith("-managed")
    cluster.api.delete(managed)
    try:
        assert run_module("_node_boot_info", {}, cluster=cluster)["ignition_secret"] == f"{SECRETS}/worker-user-data"
        cluster.api.patch(installers, {"stringData": {"userData": '{"ignition": {"version": "2.2.0"}}'}})
        assert "spec 2" in failure_of(run_module("_node_boot_info", {}, cluster=cluster))
    finally:
        cluster.api.create(managed | {"metadata": {"name": "worker-user-data-managed", "namespace": SECRETS}})
