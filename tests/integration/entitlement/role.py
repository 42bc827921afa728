"""Runs the role as site.yml does: its preflight, then its work."""

from tests.support.running import run_playbook

NODE = "gpu-1.ocp4.example.com"
PEM = "/etc/pki/entitlement/entitlement.pem"
HOST = {"gpu_node_ip": "192.0.2.31", "gpu_node_hypervisor": "kvm", "gpu_node_gpus": {"model": "T4", "count": 1}}


def run_role(cluster, *options, **variables):
    tasks = [
        {"ansible.builtin.import_role": {"name": "gpufleet.openshift.entitlement", "tasks_from": part}}
        for part in ("preflight", "main")
    ]
    inventory = {"all": {"hosts": {"kvm": {}}}, "gpu_nodes": {"hosts": {NODE: HOST}, "vars": variables}}
    play = {"hosts": "gpu_nodes", "gather_facts": False, "tasks": tasks}
    return run_playbook([play], inventory, *options, cluster=cluster)
