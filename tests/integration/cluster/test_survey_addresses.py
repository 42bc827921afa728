from lab import paths
from tests.support.running import run_playbook


def test_a_surveys_further_addresses_are_the_nodes_own():
    answers = {
        "fqdn": "gpu-3.ocp4.example.com",
        "ip": "192.0.2.33",
        "extra_addresses": "2001:DB8::33,2001:db8::34",
        "hypervisor": "kvm",
        "gpu_model": "T4",
    }
    show = {"debug": {"msg": "{{ query('gpufleet.openshift.node_specs')[0].addresses | join(' ') }}"}}
    plays = [
        {"import_playbook": str(paths.CHECKOUT / "playbooks/plays/nodes.yml")},
        {"hosts": "gpu_nodes_surveyed", "gather_facts": False, "tasks": [show]},
    ]
    options = [f"-esurvey_node_{name}={answer}" for name, answer in answers.items()]
    run = run_playbook(plays, {"all": {"hosts": {"kvm": {}}}}, *options)
    assert "192.0.2.33 gpu-3.ocp4.example.com 2001:db8::33 2001:db8::34" in run.folded, run.output
