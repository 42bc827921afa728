"""Those who do not use oVirt need not install its collection."""

import importlib

import pytest

from lab import paths
from tests.support.running import run_playbook


@pytest.fixture
def play(tmp_path):
    """Runs a playbook with only the collections that galaxy.yml names."""
    for name in ("community.general", "kubernetes.core"):
        link = tmp_path / "ansible_collections" / name.replace(".", "/")
        link.parent.mkdir(parents=True)
        link.symlink_to(next(iter(importlib.import_module(f"ansible_collections.{name}").__path__)))
    env = {"ANSIBLE_COLLECTIONS_PATH": f"{paths.COLLECTIONS}:{tmp_path}", "ANSIBLE_COLLECTIONS_SCAN_SYS_PATH": "false"}
    return lambda *arguments: run_playbook(*arguments, env=env)


def test_the_playbooks_pass_the_syntax_check(play):
    site, remove = (str(paths.CHECKOUT / f"playbooks/{name}.yml") for name in ("site", "remove"))
    run = play(site, {}, remove, "--syntax-check")
    assert run.returncode == 0, run.output


def test_an_ovirt_node_is_told_what_to_install(play):
    node = {"ip": "192.0.2.32", "provider": "ovirt", "hypervisor": "rhv-1", "gpus": {"model": "T4"}}
    hosts = {"gpu-2.ocp4.example.com": {f"gpu_node_{name}": value for name, value in node.items()}}
    task = {"ansible.builtin.import_role": {"name": "gpufleet.openshift.passthrough_vm"}}
    run = play([{"hosts": "gpu_nodes", "gather_facts": False, "tasks": [task]}], {"gpu_nodes": {"hosts": hosts}})
    assert run.returncode and "ansible-galaxy collection install ovirt.ovirt" in run.folded, run.output
