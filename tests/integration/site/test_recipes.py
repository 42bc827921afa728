"""Recipes through Ansible: the plugins, and site.yml."""

from lab.catalog import driver_image
from lab.hardware import profile
from lab.nodes import record_devices
from lab.scenarios import KVM_1, gpu_node
from lab.standins.machine_config import files_on, reboots
from tests.support.recipes import write
from tests.support.running import run_playbook
from tests.support.servers import snapshot
from tests.support.story import step

NODE = "gpu-1.ocp4.example.com"


def test_the_lookup_and_the_test(tmp_path):
    write(tmp_path, a="base: h100\nconstraints: {openshift: '>= 4.20'}\ncluster_policy: {x: '{{ 6 * 7 }}'}")
    recipe = f"{{{{ lookup('gpufleet.openshift.recipe', accelerator='NVIDIA-H100-PCIe', paths=['{tmp_path}']) }}}}"
    that = ["'4.20.1' is gpufleet.openshift.satisfies(recipe.constraints.openshift)", "'*' in recipe.cluster_policy.x"]
    tasks = [
        {"name": "good", "ansible.builtin.assert": {"that": that}},
        {"name": "bad", "ansible.builtin.assert": {"that": "4.20 is gpufleet.openshift.satisfies('>= 4')"}},
    ]
    run = run_playbook([{"hosts": "localhost", "gather_facts": False, "vars": {"recipe": recipe}, "tasks": tasks}], {})
    assert list(run.failed_tasks) == ["bad"] and "Put it in quotes" in run.folded, run.output


@step
def test_a_floor_above_what_is_on_offer_stops_the_run_before_any_change(lab, site, tmp_path):
    write(tmp_path, a="base: h100\nconstraints: {gpu_operator: '>= 26.7'}")
    before = snapshot(lab)
    run = site(gpu_node(1, KVM_1, "H100"), recipes_paths=str(tmp_path))
    assert "gpu_operator is 26.3.3" in run.errors["recipes", NODE] and run.returncode and snapshot(lab) == before, (
        run.output
    )


@step
def test_each_card_gets_its_driver_its_settings_and_on_request_its_tuning(lab, site, tmp_path):
    write(tmp_path, a="base: h100\ncluster_policy: {mig: {strategy: mixed}}\ntuning: {sysctls: {vm.swappiness: 010}}")
    record_devices(lab.sandbox.folder, "compute-0", profile("V100-PCIE-32GB").devices)
    labels = {"feature.node.kubernetes.io/pci-10de.present": "true", "nvidia.com/gpu.product": "Tesla-V100-PCIE-32GB"}
    api = lab.cluster.api
    api.patch(api.get("Node", "compute-0"), {"metadata": {"labels": labels}})
    nodes = gpu_node(1, KVM_1, "H100", gpu_node_intent="Training")
    settings = {"recipes_paths": [str(tmp_path)], "recipes_tuning": "true", "nvidia_operator_channel": "v26.7"}

    run = site(nodes, **settings)
    assert run.returncode == 0 and run.report["nodes"][0]["driver"] == "595.91.07", run.output
    drivers = {item["metadata"]["name"]: item["spec"] for item in api.list("NVIDIADriver")}
    assert driver_image("580.173.02").endswith(drivers["gpufleet-v100"]["version"])
    assert drivers["gpufleet-h100"]["gdrcopy"]["image"] == "gdrdrv"
    assert api.list("ClusterPolicy")[0]["spec"]["mig"]["strategy"] == "mixed"
    assert files_on(api, NODE)["/etc/sysctl.d/90-gpufleet.conf"] == b"vm.swappiness = 010\n"
    assert {name: count for name, count in reboots(api).items() if count} == {NODE: 1}
    again = site(nodes, **settings)
    assert (again.returncode, again.changed) == (0, 0), again.output
