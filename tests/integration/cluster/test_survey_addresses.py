from lab import paths
from tests.support.describing import described


def test_a_surveys_further_addresses_are_the_nodes_own(tmp_path):
    answers = {
        "fqdn": "gpu-3.ocp4.example.com",
        "ip": "192.0.2.33",
        "extra_addresses": "2001:DB8::33,2001:db8::34",
        "hypervisor": "kvm",
        "gpu_model": "T4",
    }
    options = [f"-esurvey_node_{name}={answer}" for name, answer in answers.items()]
    survey = {"import_playbook": str(paths.CHECKOUT / "playbooks/plays/nodes.yml")}
    [node] = described(
        tmp_path, {"all": {"hosts": {"kvm": {}}}}, *options, hosts="gpu_nodes_surveyed", before=[survey]
    )["nodes"]
    assert node["addresses"] == ["192.0.2.33", "gpu-3.ocp4.example.com", "2001:db8::33", "2001:db8::34"]
