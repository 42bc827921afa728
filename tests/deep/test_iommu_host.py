"""The hypervisor's roles on a real kernel, boot loader and libvirtd. The tests are the steps of one story."""

import json
import signal

import pytest

from lab import site
from lab.guests import iommu_host
from lab.guests.iommu_host import CARD, CARD_BESIDE_NIC, CARD_WITHOUT_DRIVER, CARDS_SECOND_FUNCTION, NIC, TWIN
from lab.openshift import OpenShift
from lab.sandbox import Sandbox
from lab.servers.bind import Bind
from lab.servers.dhcpd import Dhcpd
from lab.servers.image_mirror import ImageMirror
from tests.support.running import run_playbook

pytestmark = [pytest.mark.deep, pytest.mark.usefixtures("guest_disk")]

NODE = f"gpu-1.{site.CLUSTER_DOMAIN}"
BOOT_ID = "cat /proc/sys/kernel/random/boot_id"


@pytest.fixture(scope="module")
def host():
    with Sandbox.temporary() as sandbox:
        Bind(sandbox).start()
        dhcp = Dhcpd(sandbox)
        dhcp.start()
        guest = iommu_host.IommuHost(sandbox)
        guest.start(dhcp)
        guest.wait_until_booted()
        yield guest
        guest.hang_up()


def inventory(host, nodes=None, **settings):
    variables = {f"passthrough_host_{name}": value for name, value in {"gpus": [CARD], **settings}.items()}
    return {
        "all": {"vars": {"gpu_catalogue": iommu_host.CATALOGUE}},
        "hypervisors": {"hosts": {iommu_host.NAME: host.host_vars() | variables}},
        "gpu_nodes": {"hosts": nodes or {}},
    }


def set_up(host, *options, **settings):
    return run_playbook("gpufleet.openshift.hypervisors", inventory(host, **settings), *options, timeout=2400)


def gpu_facts(host, folder):
    tasks = [
        {"gpufleet.openshift.gpu_facts": {"catalogue": "{{ gpu_catalogue }}"}},
        {
            "ansible.builtin.copy": {"content": "{{ ansible_facts.gpus | to_json }}", "dest": f"{folder}/gpus.json"},
            "delegate_to": "localhost",
        },
    ]
    run = run_playbook([{"hosts": "hypervisors", "gather_facts": False, "tasks": tasks}], inventory(host))
    assert run.returncode == 0, run.output
    return {gpu["address"]: gpu for gpu in json.loads((folder / "gpus.json").read_text())}


def test_at_first_there_is_no_iommu_and_the_hosts_driver_has_the_cards(host, tmp_path):
    gpus = gpu_facts(host, tmp_path)
    assert list(gpus) == [CARD, TWIN, CARD_WITHOUT_DRIVER, CARD_BESIDE_NIC]
    assert (gpus[CARD]["driver"], gpus[CARD]["iommu_group"]) == ("bochs-drm", None)
    assert "intel_iommu=on" in gpus[CARD]["passthrough"]["problems"][0]


def test_check_mode_shows_the_plan_and_changes_nothing(host):
    changed_files = "find /boot /etc /var/lib/dpkg/status /usr/bin -newer /tmp/before"
    boot = host.run(f"touch /tmp/before; {BOOT_ID}")
    run = set_up(host, "--check", "--diff", reboot=True)
    assert run.returncode == 0, run.output
    assert f"+gpufleet_set_aside {CARD} 1234:1111" in run.output and "intel_iommu=on iommu=pt" in run.output
    assert host.run(f"{changed_files}; {BOOT_ID}") == boot


def test_without_consent_it_sets_up_installs_and_reports_the_reboot(host):
    boot = host.run(f"test ! -e /usr/bin/qemu-img; {BOOT_ID}")
    run = set_up(host, install_packages=True, reboot="false")
    assert run.returncode == 0, run.output
    assert "needs a reboot" in run.folded and f"{CARD} has the driver bochs-drm" in run.folded
    assert host.run(f"test -x /usr/bin/qemu-img; {BOOT_ID}") == boot
    assert host.drivers()[CARD] == "bochs-drm"


def test_with_consent_it_reboots_and_only_the_named_card_is_on_vfio(host):
    boot = host.run(BOOT_ID)
    run = set_up(host, reboot=True)
    assert run.returncode == 0, run.output
    assert run.changed == 1, "only the reboot is a change"
    assert host.run(BOOT_ID) != boot and "intel_iommu=on" in host.run("cat /proc/cmdline").split()
    drivers = host.drivers()
    assert {address for address, driver in drivers.items() if driver == "vfio-pci"} == {CARD, CARDS_SECOND_FUNCTION}
    assert drivers[TWIN] == "bochs-drm"
    touched_by_the_hosts_driver = host.run("dmesg | grep bochs")
    assert TWIN in touched_by_the_hosts_driver and CARD not in touched_by_the_hosts_driver


def test_a_second_run_changes_nothing(host):
    run = set_up(host, reboot=True, install_packages=True)
    assert (run.returncode, run.changed) == (0, 0), run.output


def test_a_group_shared_with_the_nic_is_refused(host, tmp_path):
    gpus = gpu_facts(host, tmp_path)
    assert gpus[CARD]["passthrough"]["ready"] and gpus[CARD]["functions"] == [CARD, CARDS_SECOND_FUNCTION]
    assert f"the host's NIC {NIC}" in gpus[CARD_BESIDE_NIC]["passthrough"]["problems"][0]

    run = set_up(host, gpus=[CARD, CARD_BESIDE_NIC])
    assert run.returncode != 0 and run.changed == 0 and f"the host's NIC {NIC}" in run.folded, run.output


def test_the_nested_domain_starts_with_its_card_attached_through_vfio(host):
    host.run("virsh capabilities")  # the first call asks QEMU what it can do, which is slow inside an emulator
    cluster = OpenShift(host.sandbox)
    cluster.install(nodes=False)
    ImageMirror(host.sandbox).start(cluster)
    common = {"gpu_node_hypervisor": iommu_host.NAME, "passthrough_vm_cpus": 1, "passthrough_vm_memory_mib": 256}
    beside_nic = f"gpu-2.{site.CLUSTER_DOMAIN}"
    nodes = {
        NODE: {"gpu_node_ip": "192.0.2.31", "gpu_node_gpus": {"model": "Bochs 1111"}, **common},
        beside_nic: {"gpu_node_ip": "192.0.2.32", "gpu_node_gpus": [CARD_BESIDE_NIC], **common},
    }
    play = [{"hosts": "gpu_nodes", "gather_facts": False, "roles": ["gpufleet.openshift.passthrough_vm"]}]
    run = run_playbook(play, inventory(host, nodes), cluster=cluster, timeout=2400)
    host.sandbox.stop("kube-controller-manager", "kube-scheduler", "kube-apiserver", "etcd", how=signal.SIGKILL)

    [refusal] = run.failed_tasks.values()
    assert beside_nic in refusal and f"the host's NIC {NIC}" in refusal and NODE not in refusal, run.output
    assert host.run("virsh list --state-running --name") == NODE
    # Its firmware would keep an emulated CPU busy.
    host.run(f"virsh suspend {NODE}")

    devices = host.run(f"virsh qemu-monitor-command --hmp {NODE} info qtree")
    assert devices.count("dev: vfio-pci") == 2 and f'host = "{CARD}"' in devices
    open_files = host.run(f"readlink /proc/$(cat /run/libvirt/qemu/{NODE}.pid)/fd/*").split()
    group = host.run(f"basename $(readlink /sys/bus/pci/devices/{CARD}/iommu_group)")
    assert f"/dev/vfio/{group}" in open_files and open_files.count("anon_inode:[vfio-device]") == 2
    assert host.run(f"stat -c '%U %a' /var/lib/libvirt/images/gpufleet/{NODE}.ign") == "libvirt-qemu 600"


def test_a_free_card_is_bound_at_once_and_a_running_vm_stops_the_reboot(host):
    boot = host.run(BOOT_ID)
    run = set_up(host, gpus=[CARD, TWIN, CARD_WITHOUT_DRIVER], reboot=True)
    [refusal] = run.failed_tasks.values()
    assert f"{TWIN} has the driver bochs-drm" in refusal and f"it runs {NODE}" in refusal
    assert host.run(BOOT_ID) == boot and host.drivers()[CARD_WITHOUT_DRIVER] == "vfio-pci"
