"""The client library writes a kubeconfig's embedded key to a temporary file."""

from tests.support.running import run_playbook


def test_a_cluster_task_leaves_no_key_behind(openshift, tmp_path):
    task = {"gpufleet.openshift.gpu_cluster_info": {"kubeconfig": str(openshift.kubeconfig)}}
    play = {"hosts": "localhost", "gather_facts": False, "tasks": [task]}
    run = run_playbook([play], {"all": {}}, env={"TMPDIR": str(tmp_path)})
    assert "ok=1 " in run.output
    assert [file.name for file in tmp_path.rglob("*") if file.is_file()] == []
