from tests.support.operators import wait, with_gpu_operator
from tests.support.servers import molecule_lab
from tests.support.tenants import gpus_seen, set_policy


def test_a_notebook_that_requests_nothing_sees_all_four_gpus():
    cluster = with_gpu_operator(molecule_lab("tenancy").cluster, {}, tenancy="audit")
    assert wait(cluster, {"compute-0": 4})["compute-0"]["ok"]
    set_policy(cluster, {"cdi": {"enabled": False}})
    assert gpus_seen(cluster, "rhods-notebooks", "compute-0") == 4
