"""The main job on the oldest ansible-core that the collection supports, and on the newest."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from lab import paths
from lab.install.environments import NEWEST_ANSIBLE, OLDEST_ANSIBLE
from lab.sandbox import Sandbox
from lab.scenarios import KVM_1, KVM_2, Lab
from tests.support.running import run_playbook
from tests.support.servers import assert_gpu_node, assert_operators_run_and_cuda_passed

pytestmark = pytest.mark.deep

ENVIRONMENTS = {"2.16": OLDEST_ANSIBLE, "2.22": NEWEST_ANSIBLE}


def run_twice(environment, lab):
    env = {"PATH": os.pathsep.join([str(environment.install()), paths.search_path()])}
    first, second = (run_playbook("gpufleet.openshift.site", lab.inventory, "-vv", env=env) for _ in range(2))
    return SimpleNamespace(env=env, lab=lab, first=first, second=second)


@pytest.fixture(scope="module")
def outcomes():
    """Each release has its own lab, and they run side by side, since one run keeps only one core busy."""
    with ExitStack() as stack:
        labs = [Lab(stack.enter_context(Sandbox.temporary())) for _ in ENVIRONMENTS]
        for lab in labs:
            lab.start()
        with ThreadPoolExecutor() as pool:
            yield dict(zip(ENVIRONMENTS, pool.map(run_twice, ENVIRONMENTS.values(), labs), strict=True))


@pytest.mark.parametrize("core", ENVIRONMENTS)
def test_site_adds_two_nodes_and_then_changes_nothing(outcomes, core):
    lab, first, second = outcomes[core].lab, outcomes[core].first, outcomes[core].second
    assert f"ansible-playbook [core {core}." in first.output
    assert first.returncode == 0, first.output[-6000:]
    assert (second.returncode, second.changed) == (0, 0), second.output[-6000:]
    assert_gpu_node(lab, "gpu-1.ocp4.example.com", "192.0.2.31", KVM_1, ["10de:26b9", "10de:22ba"] * 2, gpus=2)
    assert_gpu_node(lab, "gpu-2.ocp4.example.com", "192.0.2.32", KVM_2, ["10de:1eb8"], gpus=1)
    assert_operators_run_and_cuda_passed(lab, times=2)


def test_awx_yml_names_the_collection_that_the_newest_bundle_lacks(outcomes):
    run = run_playbook("gpufleet.openshift.awx", {"all": {}}, env=outcomes["2.22"].env)
    assert run.returncode == 2 and "ansible-galaxy collection install awx.awx" in run.folded, run.output
