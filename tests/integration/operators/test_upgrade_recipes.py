"""upgrade.yml with no driver named: the recipes decide."""

import pytest

from lab import paths, site
from tests.support.operators import with_gpu_operator
from tests.support.running import run_module, run_playbook, succeeds

pytestmark = pytest.mark.deep

T4, V100 = "compute-0", "compute-1"


def test_old_cards_keep_their_branch_while_the_others_follow_the_operator(openshift):
    nothing = succeeds(run_module("_nvidia_upgrade", {}, cluster=openshift))
    assert (nothing["changed"], nothing["nodes"]) == (False, [])
    with_gpu_operator(openshift, {T4: ["T4"], V100: ["V100-PCIE-32GB"]})
    node = {"gpu_node_ip": "192.0.2.31", "gpu_node_provider": "manual", "gpu_node_mac": "52:54:00:aa:bb:cc"}
    hosts = {f"gpu-1.{site.CLUSTER_DOMAIN}": node | {"gpu_node_gpus": {"model": "T4"}}}
    settings = {"nvidia_operator_version": "26.7.0", "nvidia_operator_restart_drivers": True}
    inventory = {"gpu_nodes": {"hosts": hosts, "vars": settings}}
    run = run_playbook(paths.CHECKOUT / "playbooks/upgrade.yml", inventory, cluster=openshift)
    assert run.returncode == 0, run.output
    assert f"{T4} 595.91.07 CUDA passed" in run.folded and f"{V100} 580.173.02 CUDA passed" in run.folded
