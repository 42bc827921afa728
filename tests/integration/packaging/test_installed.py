"""The collection works as users get it: installed, far from the checkout."""

import tarfile

import pytest

from lab import paths
from lab.sandbox import Sandbox
from lab.scenarios import KVM_2, Lab, gpu_node
from tests.integration.packaging.programs import install, run
from tests.support.repositories import repository_of_checkout
from tests.support.running import run_playbook
from tests.support.servers import assert_gpu_node

NOT_SHIPPED = {"lab", "tests", "molecule", "benchmarks", "context", "__pycache__"}


@pytest.fixture(scope="module")
def lab():
    with Sandbox.temporary() as sandbox:
        started = Lab(sandbox)
        started.start()
        yield started


def assert_adds_a_node(lab, number, collections):
    inventory = lab.inventory_with(gpu_node(number, KVM_2, "T4"))
    env = {"ANSIBLE_COLLECTIONS_PATH": str(collections)}
    site = run_playbook("gpufleet.openshift.site", inventory, "-vv", env=env)
    assert site.returncode == 0, site.failed_tasks
    assert f"task path: {collections}/" in site.output and f"task path: {paths.CHECKOUT}/" not in site.output
    assert_gpu_node(lab, f"gpu-{number}.ocp4.example.com", f"192.0.2.3{number}", KVM_2, ["10de:1eb8"], gpus=1)


def test_the_tarball_holds_the_product_and_nothing_else(tarball):
    with tarfile.open(tarball) as archive:
        names = set(archive.getnames())
    recipes = {f"recipes/{file.name}" for file in (paths.CHECKOUT / "recipes").iterdir()}
    assert recipes | {"recipes/t4.yml", "rbac/run.yml", "requirements.txt", "meta/execution-environment.yml"} <= names
    assert [name for name in names if name.startswith(".") or NOT_SHIPPED & set(name.split("/"))] == []


@pytest.mark.deep
def test_from_the_tarball_it_adds_a_node(lab, tarball, tmp_path):
    install(tmp_path, tarball)
    assert_adds_a_node(lab, 1, tmp_path)


@pytest.mark.deep
def test_from_a_git_url_it_adds_a_node(lab, tmp_path):
    install(tmp_path / "collections", f"git+{repository_of_checkout(tmp_path / 'git')}")
    assert_adds_a_node(lab, 2, tmp_path / "collections")


def test_every_playbook_passes_the_syntax_check_with_no_variables(tarball, tmp_path):
    names = [f"gpufleet.openshift.{file.stem}" for file in (install(tmp_path, tarball) / "playbooks").glob("*.yml")]
    env = {"ANSIBLE_COLLECTIONS_PATH": str(tmp_path)}
    output = run("ansible-playbook", "--syntax-check", *names, cwd=tmp_path, env=env)
    assert "gpufleet.openshift.awx" in names and output.count("\nplaybook: ") == len(names)
