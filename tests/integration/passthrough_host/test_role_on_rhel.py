"""The playbook's RHEL branch, in a chroot of a made-up hypervisor. dnf, systemctl, grubby and dracut are stand-ins."""

import shlex
from pathlib import Path

import pytest

from tests.support.running import run_playbook
from tests.unit.passthrough_host.hosts import Host

DNF = """#!/usr/bin/python
from ansible.module_utils.basic import AnsibleModule
module = AnsibleModule({"name": {"type": "list"}})
open("/installed", "w").write(" ".join(module.params["name"]))
module.exit_json(changed=True)
"""
SYSTEMCTL = """
case "$1" in
  show) printf 'LoadState=loaded\\nActiveState=inactive\\n' ;;
  is-active | is-enabled) exit 3 ;;
  *) echo "$@" >> systemctl.log ;;
esac
"""


@pytest.fixture
def host(tmp_path):
    with pytest.MonkeyPatch.context() as only_while_it_is_made:
        host = Host(tmp_path, only_while_it_is_made, "rhel")
    host.sysfs.add_card("0000:31:00", "L40S", 10, "nouveau")
    host.write("etc/os-release", 'ID="rhel"\nNAME="Red Hat Enterprise Linux"\nVERSION_ID="9.6"\n')
    host.write("etc/redhat-release", "Red Hat Enterprise Linux release 9.6 (Plow)\n")
    host.write("etc/passwd", "root:x:0:0::/tmp:/bin/sh\n")
    host.write("proc/77/cmdline", "/usr/libexec/qemu-kvm\0-name\0guest=database\0")
    host.tool("systemctl", SYSTEMCTL)
    return host


def python_in_chroot(host):
    """Of this machine it sees only Python, the shell and their libraries, read-only."""
    usr = Path("/usr")
    programs = [usr / "bin", *usr.glob("lib64"), *usr.glob("lib/python3*"), *usr.glob("lib/*-linux-gnu")]
    mounts = []
    for folder, how in [*((folder, "ro") for folder in programs), (host.root.parent, "rw")]:
        (host.root / folder.relative_to("/")).mkdir(parents=True)
        mounts.append(f"mount --bind -o {how} {folder} {host.root}{folder}")
    for name in ("bin", "lib", "lib64"):
        (host.root / name).symlink_to(f"usr/{name}")
    host.write("dev/null", "")
    (host.root / "tmp").mkdir(exist_ok=True)
    script = " && ".join([*mounts, f"exec chroot {host.root} env -i PATH={host.tools} /usr/bin/python3"])
    python = host.root.parent / "python"
    python.write_text(f"#!/bin/sh\nexec unshare --user --map-root-user --mount --net sh -c {shlex.quote(script)}\n")
    python.chmod(0o755)
    return str(python)


def test_a_hypervisor_is_set_up_beside_ones_with_bad_settings(host, tmp_path):
    (tmp_path / "dnf.py").write_text(DNF)
    common = {"ansible_connection": "local", "ansible_become": False, "ansible_package_use": "dnf"}
    hosts = {
        "typo": {"passthrough_host_reboot": "ture"},
        "minutes": {"passthrough_host_reboot_timeout": "30m"},
        "kvm": {
            "passthrough_host_gpus": " 31:00.0\r\n",
            "passthrough_host_install_packages": " Yes",
            "passthrough_host_kernel_arguments": "pci=realloc",
            "passthrough_host_packages": "",
            "passthrough_host_reboot": "TRUE",
            "passthrough_host_reboot_with_running_vms": "false",
            "passthrough_host_state": None,
        },
    }
    variables = {**common, "ansible_python_interpreter": python_in_chroot(host)}
    inventory = {"hypervisors": {"hosts": hosts, "vars": variables}}
    run = run_playbook("gpufleet.openshift.hypervisors", inventory, env={"ANSIBLE_LIBRARY": str(tmp_path)})

    settings, running_vm = run.failed_tasks.values()
    assert "typo: passthrough_host_reboot is 'ture'" in settings.replace("''", "'")
    assert "minutes: passthrough_host_reboot_timeout is" in settings and "a whole number" in settings
    assert "but it runs database" in running_vm, run.output
    assert host.next_command_lines()[1] == "ro quiet intel_iommu=on iommu=pt pci=realloc"
    assert "0000:31:00.1" in host.read("boot/initramfs")
    assert "qemu-kvm" in host.read("installed").split()
    units = host.read("systemctl.log").splitlines()
    assert {"start virtqemud.socket", "enable virtqemud.service"} <= set(units)


def test_an_inventory_without_hypervisors_is_an_error():
    run = run_playbook("gpufleet.openshift.hypervisors", {"all": {"hosts": {}}})
    assert run.returncode != 0 and "no hosts in the group hypervisors" in run.folded
