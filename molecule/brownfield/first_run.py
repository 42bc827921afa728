import yaml

from lab import paths
from lab.toolkit import ACCEPT_VARIABLE
from tests.support.running import run_playbook
from tests.support.servers import molecule_lab, snapshot


def test_it_prints_the_patch_names_the_way_on_and_changes_nothing():
    lab = molecule_lab("brownfield")
    inventory, before = yaml.safe_load(lab.inventory.read_text()), snapshot(lab)
    del inventory["gpu_nodes"]["vars"]["gpu_tenancy_mode"]

    run = run_playbook(paths.CHECKOUT / "playbooks/site.yml", inventory, report=True)

    assert run.returncode and snapshot(lab) == before, run.output
    [said] = run.errors.values()
    assert "Argo CD owns ClusterPolicy platform" in said and ACCEPT_VARIABLE in said
    assert "gpu_tenancy_mode: audit" in said and "gpu_tenancy_disrupt_workloads" in said
