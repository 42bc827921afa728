"""The main job on the oldest ansible-core that the collection supports, and on the newest."""

import os
import subprocess

import pytest

from lab import paths
from lab.install.environments import NEWEST_ANSIBLE, OLDEST_ANSIBLE
from lab.scenarios import KVM_1, KVM_2, Lab
from tests.support.running import run_playbook
from tests.support.servers import assert_gpu_node, assert_operators_run_and_cuda_passed

pytestmark = pytest.mark.deep


@pytest.mark.parametrize(
    ("environment", "core"), [(OLDEST_ANSIBLE, "2.16"), (NEWEST_ANSIBLE, "2.22")], ids=["oldest", "newest"]
)
def test_site_adds_two_nodes_and_then_changes_nothing(sandbox, environment, core):
    env = {"PATH": os.pathsep.join([str(environment.install()), paths.search_path()])}
    version = subprocess.run(
        ["ansible-playbook", "--version"],
        env=os.environ | env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert f"[core {core}." in version.stdout, version.stderr
    lab = Lab(sandbox)
    lab.start()

    first = run_playbook("gpufleet.openshift.site", lab.inventory, env=env)
    assert first.returncode == 0, first.output
    assert_gpu_node(lab, "gpu-1.ocp4.example.com", "192.0.2.31", KVM_1, ["10de:26b9", "10de:22ba"] * 2, gpus=2)
    assert_gpu_node(lab, "gpu-2.ocp4.example.com", "192.0.2.32", KVM_2, ["10de:1eb8"], gpus=1)

    second = run_playbook("gpufleet.openshift.site", lab.inventory, env=env)
    assert (second.returncode, second.changed) == (0, 0), second.output
    assert_operators_run_and_cuda_passed(lab, times=2)
