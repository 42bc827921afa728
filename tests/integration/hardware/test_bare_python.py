"""The modules for managed hosts, as Ansible ships them there, on a Python that has nothing installed."""

import asyncio
import sys

import pytest
import rattler

from lab import paths
from lab.hardware import Sysfs
from lab.servers.image_mirror import ImageMirror
from lab.servers.libvirt import Hypervisor
from tests.integration.hardware.machines import IGNITION, vm
from tests.support.running import run_playbook


def python_39():
    prefix, cache = paths.STATE / "tools/python-3.9", paths.STATE / "tools/cache"

    async def install():
        gateway, system = rattler.Gateway(cache_dir=cache / "index"), rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], ["python=3.9"], gateway=gateway, virtual_packages=system)
        await rattler.install(records, prefix, cache_dir=cache, show_progress=False)

    if not (prefix / "bin/python3.9").exists():
        asyncio.run(install())
    return prefix / "bin/python3.9"


@pytest.mark.parametrize(
    "find_python", [pytest.param(lambda: sys.executable, id="ours"), pytest.param(python_39, marks=pytest.mark.deep)]
)
def test_facts_and_vms_need_only_the_standard_library(sandbox, tmp_path, find_python):
    host, mirror = Hypervisor(sandbox, "kvm"), ImageMirror(sandbox)
    host.start(["MI300X", "L40S"])
    mirror.start()
    sandbox.write_program("bare-python", sandbox.inside([find_python(), "-I", "-S"]))
    (tmp_path / "no-bus").mkdir()
    Sysfs(tmp_path / "no-gpu").add_server([])
    image = {"image": mirror.url, "image_sha256": mirror.disk()["sha256"], "storage_dir": str(host.images)}
    roots = [str(root) for root in (tmp_path / "no-bus", tmp_path / "no-gpu", host.sysfs.root)]
    models = "{{ found.results | map(attribute='ansible_facts.gpus') | map('map', attribute='model') | map('list') }}"
    tasks = [
        {"gpufleet.openshift.gpu_facts": {"sysfs_root": "{{ item }}"}, "loop": roots, "register": "found"},
        {"assert": {"that": "models | list == [[], [], ['MI300X', 'L40S']]"}, "vars": {"models": models}},
        {
            "gpufleet.openshift.gpu_vms": {
                "uri": host.uri,
                "sysfs_root": roots[2],
                "vms": [vm(1)],
                "ignition": IGNITION,
            }
            | image
        },
    ]
    variables = host.host_vars() | {"ansible_python_interpreter": str(sandbox.folder / "bin/bare-python")}
    run = run_playbook(
        [{"hosts": "kvm", "gather_facts": False, "tasks": tasks}], {"all": {"hosts": {"kvm": variables}}}
    )
    assert run.returncode == 0, run.output
    assert [guest.ignition for guest in host.running_guests()] == [IGNITION]
