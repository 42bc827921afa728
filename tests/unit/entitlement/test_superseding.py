from collections import defaultdict
from unittest.mock import Mock

import pytest

from lab.legacy_workloads import OLD_CONFIGS, entitlement_pem
from lab.standins.rendering import file_config
from plugins.module_utils.cluster.machine_config.gpu_pool import new_pool
from plugins.module_utils.cluster.machine_config.pausing import MARK
from plugins.module_utils.cluster.machine_config.plan import make_plan
from plugins.module_utils.cluster.machine_config.request import Options
from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.stack.entitlement import operations
from plugins.module_utils.stack.entitlement.certificate import blocks_in, parse_entitlement
from plugins.module_utils.stack.entitlement.configs import PEM_PATHS, RHSM_PATH, plan_install, plan_removal
from plugins.module_utils.stack.entitlement.toolkit import OS_BUILD, assess
from tests.unit.machine_config.clusters import actions, settled

PEM, OLD_PEM = entitlement_pem(), entitlement_pem(-3)
NEW = parse_entitlement(blocks_in(PEM, ""), "")


def old_configs(pem=OLD_PEM):
    return [file_config(name, "worker", path, pem, spec="2.2.0") for name, path in OLD_CONFIGS.items()]


def install(state, pool="worker", remove_old=False):
    change = plan_install(state, NEW, pool, remove_old)
    plan = make_plan(state, change.configs, Options())
    assert plan.refusals == []
    return change, plan


def written(plan):
    return [write.after for write in plan.writes if write.after]


@pytest.mark.parametrize("pool", ["worker", "gpu"])
@pytest.mark.parametrize("version", [(4, 8, 17), (4, 21, 3)])
@pytest.mark.parametrize("rival", ["50-pem", "99-worker-subscription", "zzz"])
def test_ours_wins_whatever_the_old_one_is_called_and_a_rerun_keeps_it(pool, version, rival):
    there = [new_pool("gpu"), file_config(rival, "worker", PEM_PATHS[0], OLD_PEM)]
    change, plan = install(settled(*there, version=version, g1=["worker", "gpu"]), pool)
    assert change.superseded == [rival]
    assert all(touched.goal.files[PEM_PATHS[0]].content == PEM for touched in plan.pools)
    assert install(settled(*there, *written(plan), version=version, g1=["worker", "gpu"]), pool)[1].writes == []


@pytest.mark.parametrize("remove_old", [False, True])
def test_a_certificate_that_the_nodes_have_reboots_nothing(remove_old):
    change, plan = install(settled(*old_configs(PEM.replace(b"\n", b"\r\n"))), remove_old=remove_old)
    assert (actions(plan), len(change.configs)) == ({}, 3 if remove_old else 1)


def test_the_sites_rhsm_conf_is_kept():
    assert RHSM_PATH in install(settled())[1].pools[0].goal.files
    theirs = file_config("50-rhsm-conf", "worker", RHSM_PATH, b"[server]\nhostname = satellite\n")
    change, plan = install(settled(theirs, *old_configs()), remove_old=True)
    assert RHSM_PATH not in plan.pools[0].goal.files
    assert {config.name for config in change.configs if not config.present} == set(OLD_CONFIGS)


def test_a_config_that_does_more_is_not_removed():
    mixed = old_configs()[0]
    mixed["spec"]["kernelArguments"] = ["quiet"]
    change, _ = install(settled(mixed), remove_old=True)
    assert change.superseded == ["50-entitlement-pem"]
    assert "sets more than the entitlement" in change.warnings[0]


def test_a_custom_pools_config_cannot_be_beaten_from_the_worker_pool():
    state = settled(new_pool("gpu"), file_config("50-pem", "gpu", PEM_PATHS[0], OLD_PEM))
    with pytest.raises(GpuFleetError, match="always overrides"):
        install(state)
    assert install(state, remove_old=True)[0].superseded == []


def test_the_old_configs_are_not_taken_from_a_gpu_node_that_stays_behind(monkeypatch):
    state = settled(*old_configs(), version=(4, 8, 17))
    state.nodes["w1"]["metadata"]["labels"]["nvidia.com/gpu.present"] = "true"
    monkeypatch.setattr(operations, "read_state", lambda cluster: state)

    def plan(**more):
        given = {"content": PEM.decode(), "nodes": ["new"], "warn_days": 30, "drain_check": False, **more}
        return operations.cluster_entitlement(Mock(), defaultdict(lambda: None, given), check_mode=True)

    assert plan()["rebooted"] == ["new"]
    with pytest.raises(GpuFleetError, match="w1 is an existing node that needs the config too"):
        plan(remove_old=True)
    assert [pool["joining"] for pool in plan(remove_old=True, move_existing_nodes=True)["pools"]] == [[], ["w1"]]
    assert "w1" in plan(remove_old=True, pool="worker")["rebooted"]


def test_removal_takes_ours_and_the_others_only_when_asked():
    state = settled(*old_configs(), *written(install(settled(*old_configs()))[1]))
    assert [config.name for config in plan_removal(state, False).configs] == ["99-worker-gpufleet-entitlement"]
    goal = make_plan(state, plan_removal(state, True).configs, Options()).pools[0].goal
    assert goal.files == dict.fromkeys((*PEM_PATHS, RHSM_PATH))


def test_a_removal_killed_after_its_last_deletion_still_resumes_the_pool():
    state = settled()
    state.pools["worker"]["spec"]["paused"] = True
    state.pools["worker"]["metadata"]["annotations"] = {MARK: ",".join(OLD_CONFIGS)}
    plan = make_plan(state, plan_removal(state, True).configs, Options())
    assert ([(pool.name, pool.stays_paused) for pool in plan.active], plan.refusals) == ([("worker", False)], [])


NOT_IMPORTED = {"spec": {"tags": [{"name": tag, "from": {"name": "toolkit"}} for tag in ("latest", "9.6.1")]}}
STREAM = NOT_IMPORTED | {"status": {"tags": [{"tag": tag, "items": [{}]} for tag in ("latest", "9.6.1")]}}


@pytest.mark.parametrize(
    ("version", "stream", "build", "said"),
    [
        ((4, 21, 3), STREAM, "9.6.1", "no entitlement is needed"),
        ((4, 9, 9), STREAM, None, "no entitlement is needed"),
        ((4, 9, 7), STREAM, "9.6.1", "older than 4.9.9"),
        ((4, 11, 12), STREAM, "9.6.1", "is broken"),
        ((4, 21, 3), None, "9.6.1", "is missing"),
        ((4, 21, 3), NOT_IMPORTED, "9.6.1", "no entitlement is needed"),
        ((4, 21, 3), STREAM | {"spec": {"tags": [{"name": "9.6.1"}]}}, "9.6.1", "names no image"),
        ((4, 21, 3), STREAM, "9.4.0", "no tag 9.4.0 for the OS of gpu-1"),
    ],
)
def test_when_the_toolkit_serves(version, stream, build, said):
    nodes = [{"metadata": {"name": name, "labels": {OS_BUILD: os}}} for name, os in (("cpu", "1"), ("gpu-1", build))]
    toolkit = assess(version, stream, nodes, ["gpu-1"])
    assert said in toolkit.reason
    assert toolkit.serves == (said == "no entitlement is needed")
    assert ("has not imported 9.6.1" in toolkit.warning) == (stream is NOT_IMPORTED)
