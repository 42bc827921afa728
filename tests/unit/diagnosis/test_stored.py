"""The diagnosis of files: our bundles, must-gathers, and what only pretends to be one."""

import gzip
import json
import os
import tarfile
import time
from pathlib import Path

import pytest
import yaml

from benchmarks.diagnosis.cases import over_healthy
from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.insight.diagnosis.bundle import write_bundle
from plugins.module_utils.insight.diagnosis.diagnose import run_rules
from plugins.module_utils.insight.diagnosis.snapshot import Snapshot
from plugins.module_utils.insight.diagnosis.stored import files as reading
from plugins.module_utils.insight.diagnosis.stored.opening import on_stored
from tests.support.diagnosis_cases import CASES, NO_HANDLER, NOT_STARTED, PLUGIN, failing_driver
from tests.support.gathering import IMAGE, as_archive, as_folder, must_gather
from tests.support.snapshots import AMD, NO_GPU, NVIDIA, UNREADY, case_of, cluster_with, driver

pytestmark = pytest.mark.usefixtures("stopped_clock")
WIDGET = failing_driver("insmod: ERROR: Bad widget")
OF_0_1_0 = json.loads(Path(__file__).with_name("bundle_of_0.1.0.json").read_text())
DAY = 86400


def diagnose(path, *names):
    return on_stored(str(path), lambda cluster: run_rules(Snapshot(cluster, names)))


def first(path, *names):
    return diagnose(path, *names)["findings"][0]


def bundle(tmp_path, *objects):
    return write_bundle(Snapshot(cluster_with(*objects), ["gpu-0"]), str(tmp_path / "b.tar.gz"), check_mode=False)


@pytest.mark.parametrize("name", CASES)
def test_a_bundle_and_a_must_gather_give_the_cause_that_the_cluster_gave(tmp_path, name):
    case = CASES[name]
    live = bundle(tmp_path, *case.objects)
    stored = diagnose(live["path"])
    assert [f["id"] for f in stored["findings"]] == [f["id"] for f in live["findings"]], stored["findings"]
    assert stored["findings"][0]["evidence"] == live["findings"][0]["evidence"]
    # No must-gather has all of a node's pods.
    if case.rule not in ("gpu-pod-fails", "gpu-resource-not-offered"):
        found = first(as_folder(tmp_path / "mg", must_gather(case_of(*case.objects))), "gpu-0")
        assert found["id"] == case.rule and case.words in found["evidence"], found


def test_a_healthy_clusters_bundle_is_fine_and_says_nothing_of_other_nodes(tmp_path):
    path = bundle(tmp_path)["path"]
    assert diagnose(path)["findings"] == [] and diagnose(path)["nodes"][0]["ok"]
    other = diagnose(path, "worker-0")
    assert [f["id"] for f in other["findings"]] == ["unknown"] and not other["nodes"][0]["ok"]


def test_a_bundle_of_the_first_release_opens_packed_or_not_and_gets_todays_diagnosis(tmp_path):
    assert "Bad widget" not in OF_0_1_0["gpufleet-bundle/findings.json"]
    folder = as_folder(tmp_path / "unpacked", OF_0_1_0)
    for path in (as_archive(tmp_path / "old.tar.gz", OF_0_1_0), folder, folder / "gpufleet-bundle"):
        cause, unknown = diagnose(path)["findings"]
        assert (
            "Bad widget" in cause["evidence"]
            and unknown["id"] == "unknown"
            and "gpu-without-request" in unknown["evidence"]
        )


def test_what_a_must_gather_lacks_is_unknown_and_neither_fine_nor_missing(tmp_path):
    only_nodes = {path: text for path, text in must_gather(case_of()).items() if "/core/nodes/" in path}
    found = diagnose(as_archive(tmp_path / "mg.tgz", only_nodes), "gpu-0", "gpu-7")
    [unknown] = found["findings"]
    assert unknown["id"] == "unknown" and f"the pods of {NVIDIA}" in unknown["evidence"]
    assert [node["ok"] for node in found["nodes"]] == [False, False]


def test_one_inspected_namespace_is_enough(tmp_path):
    folder = as_folder(tmp_path, must_gather(case_of(*WIDGET))) / IMAGE / "namespaces"
    found = diagnose(folder)
    assert [node["name"] for node in found["nodes"]] == ["gpu-0"] and "Bad widget" in found["nodes"][0]["reason"]


@pytest.mark.parametrize(("minutes", "rule"), [(5, "install-in-progress"), (90, "operand-not-ready")])
def test_ages_count_from_when_the_files_were_made(tmp_path, minutes, rule):
    case = case_of(NO_GPU, driver(UNREADY, since=30 * DAY / 60 + minutes))
    assert first(as_folder(tmp_path, must_gather(case, time.time() - 30 * DAY)))["id"] == rule


DESCRIBED_NODE = """\
Name:               gpu-0
Labels:             feature.node.kubernetes.io/pci-10de.present=true
                    nvidia.com/gpu.present=true
CreationTimestamp:  Mon, 05 Jan 2026 09:00:00 +0100
Taints:             nvidia.com/gpu=yes:NoSchedule
Unschedulable:      true
Conditions:
  Type    Status  LastHeartbeatTime                 LastTransitionTime                Reason        Message
  ----    ------  -----------------                 ------------------                ------        -------
  Ready   True    Mon, 05 Jan 2026 11:00:00 +0100   Mon, 05 Jan 2026 09:01:00 +0100   KubeletReady  kubelet is ready
Capacity:
  nvidia.com/gpu:  0
Allocatable:
  nvidia.com/gpu:  0
"""


def of_nvidias_script(*objects):
    items = [item for item in over_healthy(case_of(*objects)["objects"]) if item["kind"] == "Pod"]
    return {
        "gpu_nodes.descr": DESCRIBED_NODE,
        "gpu_operand_pods.yaml": yaml.safe_dump({"kind": "List", "items": items}),
    }


def test_nvidias_must_gather_has_its_nodes_and_events_as_text_and_a_pods_logs_in_one_file(tmp_path):
    pod = "nvidia-driver-daemonset-418-a"
    log = f"[pod/{pod}/k8s-driver-manager] error: harmless\n"
    log += f"[pod/{pod}/nvidia-driver-ctr] 2026-01-05T10:00:00Z ERROR: Bad widget\n"
    found = diagnose(as_folder(tmp_path / "a", {**of_nvidias_script(*WIDGET), f"gpu_operand_pod_{pod}.log": log}))
    assert found["findings"][0]["evidence"].startswith("ERROR: Bad widget (")
    assert [finding["id"] for finding in found["findings"]] == ["operand-not-ready", "node-cordoned", "unknown"]

    events = f"Name: {PLUGIN}\nNamespace: {NVIDIA}\nEvents:\n"
    events += f"  Warning  FailedCreatePodSandBox  2m (x94 over 22m)  kubelet  {NO_HANDLER}\n"
    files = {**of_nvidias_script(NOT_STARTED), f"gpu_operand_pod_{PLUGIN}.descr": events}
    assert first(as_folder(tmp_path / "b", files))["id"] == "runtime-handler-missing"


def test_amds_dump_has_one_json_document_after_another(tmp_path):
    objects = over_healthy(case_of(*CASES["a module that KMM cannot load"].objects)["objects"])
    nodes, pods = ([item for item in objects if item["kind"] == kind] for kind in ("Node", "Pod"))
    files = {
        "nodes.json": json.dumps({"items": nodes}),
        "kmm/pods.json": "\n".join(map(json.dumps, pods)),
        f"gpu-0/kmm/{AMD}_kmm-worker-gpu-0-gpus.txt": "modprobe: FATAL: Bad widget",
    }
    assert "Bad widget" in first(as_archive(tmp_path / "techsupport.tgz", files))["evidence"]


PODS = f"{IMAGE}/namespaces/openshift-nfd/core/pods.yaml"
BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    "text",
    [BOMB, "a: " + "[" * 5000, "[" * 100000, "a: &a [*a]", "!!python/object/apply:os.getpid []", "items: 5", "\0"],
    ids=["aliases", "deep YAML", "deep JSON", "a loop", "a Python object", "no list", "binary"],
)
def test_a_file_that_cannot_be_read_is_unknown_and_the_rest_is_diagnosed(tmp_path, text):
    cause, unknown = diagnose(as_folder(tmp_path, {**must_gather(case_of(*WIDGET)), PODS: text}))["findings"]
    assert "Bad widget" in cause["evidence"] and "the pods of openshift-nfd" in unknown["evidence"]


def test_no_link_is_followed_and_nothing_is_written(tmp_path):
    files = must_gather(case_of(*WIDGET))
    log = next(path for path in files if "nvidia-driver-ctr/logs" in path)
    (tmp_path / "private").write_text("error: my diary")
    folder = as_folder(tmp_path / "mg", files)
    (folder / log).unlink()
    (folder / log).symlink_to(tmp_path / "private")
    os.mkfifo(folder / "pipe.yaml")
    with tarfile.open(tmp_path / "mg.tar", "w") as tar:
        tar.add(folder, "../../escaped")
    before = sorted(tmp_path.rglob("*"))
    for path in (folder, tmp_path / "mg.tar"):
        found = diagnose(path)["findings"]
        assert "diary" not in str(found) and "the log of" in found[-1]["evidence"]
    assert sorted(tmp_path.rglob("*")) == before


def huge_header(path):
    header = tarfile.TarInfo("x")
    header.type, header.size = tarfile.XHDTYPE, 1 << 32
    path.write_bytes(gzip.compress(header.tobuf(tarfile.GNU_FORMAT)))


INDEX = "gpufleet-bundle/findings.json"
REFUSED = {
    "There is no file or folder": lambda path: None,
    "neither a support bundle nor a must-gather": lambda path: path.mkdir(),
    "no whole .tar.gz": lambda path: path.write_text("my notes"),
    "Copy it again": lambda path: path.write_bytes(as_archive(path, OF_0_1_0).read_bytes()[:-200]),
    "has a header of more than": huge_header,
    "unpacks to more than": lambda path: as_archive(path, {"zeros": "0" * (2 << 20)}),
    "Update the collection": lambda path: as_archive(path, {INDEX: '{"format": 99}'}),
    "is damaged": lambda path: as_archive(path, {INDEX: "[]"}),
    "no cluster would serve": lambda path: as_archive(
        path, {**OF_0_1_0, "gpufleet-bundle/objects/nodes.json": '[{"metadata": {"name": "a", "labels": 5}}]'}
    ),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_cannot_be_diagnosed_is_refused_with_the_reason(tmp_path, monkeypatch, words):
    monkeypatch.setattr(reading, "MAX_ARCHIVE", 1 << 20)
    REFUSED[words](tmp_path / "given")
    with pytest.raises(GpuFleetError, match=words):
        diagnose(tmp_path / "given")


def test_a_must_gather_whose_only_objects_are_damaged_is_refused_with_the_file(tmp_path):
    as_folder(tmp_path, {"cluster-scoped-resources/core/nodes.yaml": "items:\n\t- a"})
    with pytest.raises(GpuFleetError, match=r"core/nodes\.yaml is damaged: .* line 2"):
        on_stored(str(tmp_path), list)
