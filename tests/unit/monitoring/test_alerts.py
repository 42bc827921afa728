"""The rules in the real promtool, on what the stand-in exporters give with our list of counters."""

import json
import re
import shutil
import subprocess
from collections import defaultdict

import pytest

from lab import paths
from lab.exporters import Card, Sample, amd_samples, dcgm_samples
from plugins.module_utils.insight.health import xid
from plugins.module_utils.insight.health.nvidia_card import NvidiaCard
from plugins.module_utils.stack.monitoring import alerts, counters
from plugins.module_utils.stack.monitoring.scraping import Exporter

NEW, OLD = (4, 5, 3), (3, 1, 8)
EXPORTERS = {
    "nvidia": (Exporter("nvidia", "nvidia-gpu-operator", "gpu-metrics"), "nvidia-dcgm-exporter"),
    "amd": (Exporter("amd", "openshift-amd-gpu", "exporter-port", metric_prefix="(|amd_)"), "gpus-metrics-exporter"),
}
# A fault begins at ONSET, and the alerts are read at END. Both are minutes.
ONSET, END = 15, 50


def promtool(*arguments):
    done = subprocess.run([shutil.which("promtool", path=paths.search_path()), *arguments], capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def nvidia(cards_at, dcgm=NEW, honors_labels=False):
    text = counters.new_list(dcgm)
    return "nvidia", honors_labels, lambda node, minute: dcgm_samples(text, dcgm, node, cards_at(minute))


def amd(cards_at, prefix="", honors_labels=False):
    settings = json.dumps({"CommonConfig": {"MetricsFieldPrefix": prefix}})
    return "amd", honors_labels, lambda node, minute: amd_samples(settings, node, cards_at(minute))


def turning(model="NVIDIA A100-SXM4-40GB", **readings):
    return lambda minute: [Card(model, readings if minute >= ONSET else {})]


def reporting(*xids):
    """The gauge keeps the last one for good."""
    return lambda minute: [
        Card(readings={"XID_ERRORS": xids[-1] * (minute >= ONSET)}, recent_xids=xids * (ONSET <= minute < ONSET + 5))
    ]


def amd_slowed(limit):
    samples, slowed = "gpu_violation_current_accumulated_counter", f"gpu_violation_{limit}_residency_accumulated"
    return amd(lambda minute: [Card(readings={samples: 1000 * minute, slowed: 600 * minute})])


def scraped(node, case, minute):
    vendor, honors_labels, samples_at = case
    exporter, service = EXPORTERS[vendor]
    target = {"namespace": exporter.namespace, "service": service, "pod": f"{service}-{node}", "instance": node}
    yield Sample("up", target, 1)
    for name, labels, value in samples_at(node, minute):
        own = {key: text for key, text in labels.items() if text}
        renamed = {f"exported_{key}" if key in target and not honors_labels else key: own[key] for key in own}
        yield Sample(name, target | renamed, value)


def assert_alerts(folder, cases, end=END, step=1, more=()):
    """`cases` has, by node, its exporter and the alerts that fire at the end. No other may fire."""
    groups = [g for exporter, _ in EXPORTERS.values() for g in alerts.prometheus_rule(exporter, "")["spec"]["groups"]]
    (folder / "rules.json").write_text(json.dumps({"groups": groups}))
    minutes, timelines = range(0, end + 1, step), defaultdict(dict)
    for node, (case, *_names) in cases.items():
        for minute in minutes:
            for sample in scraped(node, case, minute):
                timelines[sample.series][minute] = str(sample.value)
    inputs = [
        {"series": series, "values": " ".join(own.get(m, "stale" if m - step in own else "_") for m in minutes)}
        for series, own in timelines.items()
    ]
    firing = 'count by (alertname, node) (label_replace(ALERTS{alertstate="firing"}, "node", "$1", "instance", "(.+)"))'
    expected = [
        {"labels": f'{{alertname="{name}", node="{node}"}}', "value": 1}
        for node, (_case, *names) in cases.items()
        for name in names
    ]
    checks = [{"expr": firing, "eval_time": f"{end}m", "exp_samples": expected}]
    test = {"interval": f"{step}m", "input_series": inputs, "promql_expr_test": checks, "alert_rule_test": list(more)}
    suite = {"rule_files": ["rules.json"], "evaluation_interval": f"{step}m", "tests": [test]}
    (folder / "test.json").write_text(json.dumps(suite))
    promtool("test", "rules", folder / "test.json")


@pytest.mark.parametrize("vendor", EXPORTERS)
def test_promtool_accepts_the_rules_and_each_alert_has_its_section(vendor, tmp_path):
    spec = alerts.prometheus_rule(EXPORTERS[vendor][0], "https://git.example.com/gpufleet/")["spec"]
    (tmp_path / "rules.json").write_text(json.dumps(spec))
    promtool("check", "rules", "--lint-fatal", tmp_path / "rules.json")
    for rule in (rule for rule in spec["groups"][0]["rules"] if "alert" in rule):
        page, anchor = re.search(r"See (\S+)#(\w+) ", rule["annotations"]["description"]).groups()
        assert f"\n### {anchor}\n" in (paths.CHECKOUT / page).read_text().lower()
        assert rule["annotations"]["runbook_url"] == f"https://git.example.com/gpufleet/{page}#{anchor}"


def test_each_fault_fires_its_alert_and_no_other(tmp_path):
    cases = {
        "off-the-bus": (nvidia(reporting(79)), "GPUFailedWithXid"),
        "off-the-bus-old-exporter": (nvidia(reporting(79), OLD), "GPUFailedWithXid"),
        "hidden-by-a-later-xid": (nvidia(reporting(48, 45)), "GPUFailedWithXid"),
        "contained": (nvidia(reporting(94)), "GPUReportedXid"),
        "ecc": (nvidia(turning(ECC_DBE_VOL_TOTAL=2)), "GPUUncorrectableMemoryErrors"),
        "remap-failed": (nvidia(turning(ROW_REMAP_FAILURE=1)), "GPUMemoryWornOut"),
        "retired": (nvidia(turning(RETIRED_SBE=40, RETIRED_DBE=20)), "GPUMemoryWornOut"),
        "remap-pending": (nvidia(turning(ROW_REMAP_PENDING=1)), "GPUMemoryRepairPending"),
        "page-pending": (nvidia(turning(ROW_REMAP_PENDING=None, RETIRED_PENDING=1)), "GPUMemoryRepairPending"),
        "lost": (nvidia(lambda minute: [Card()] * (1 if minute >= ONSET else 2)), "GPUMissing"),
        "silent": (nvidia(lambda minute: [Card()] * (minute < ONSET)), "GPUExporterDown"),
        "a100-x8": (nvidia(turning(PCIE_LINK_WIDTH=8)), "GPUPCIeLinkNarrow"),
        "l40-x8": (nvidia(turning("NVIDIA L40", PCIE_LINK_WIDTH=8)), "GPUPCIeLinkNarrow"),
        "t4-x4": (nvidia(turning("Tesla T4", PCIE_LINK_WIDTH=4)), "GPUPCIeLinkNarrow"),
        "hot": (nvidia(turning(CLOCK_THROTTLE_REASONS=0x48)), "GPUThermalSlowdown"),
        "warm": (nvidia(turning(CLOCK_THROTTLE_REASONS=0x24)), "GPUThermalSlowdown"),
        "braked": (nvidia(turning(CLOCK_THROTTLE_REASONS=0x88)), "GPUPowerBrakeSlowdown"),
        "slowed": (nvidia(turning(CLOCK_THROTTLE_REASONS=0x8)), "GPUPowerBrakeSlowdown"),
        "nvlink": (nvidia(turning(NVLINK_RECOVERY_ERROR_COUNT_TOTAL=3)), "GPUNVLinkErrors"),
        "fabric": (nvidia(turning(FABRIC_MANAGER_STATUS=2)), "GPUFabricNotReady"),
        "mig": (
            nvidia(lambda _minute: [Card(readings={"ECC_DBE_VOL_TOTAL": 1}, mig_instances=2)]),
            "GPUUncorrectableMemoryErrors",
        ),
        "amd-ecc": (amd(turning(gpu_ecc_uncorrect_total=1), "amd_"), "GPUUncorrectableMemoryErrors"),
        "amd-deferred": (amd(turning(gpu_ecc_deferred_total=1)), "GPUMemoryRepairPending"),
        "amd-unhealthy": (amd(turning(gpu_health=0)), "GPUUnhealthy"),
        "amd-hot": (amd_slowed("hbm_thermal"), "GPUThermalSlowdown"),
        "amd-silent": (amd(lambda _minute: []), "GPUExporterDown"),
    }
    card = {"node": "fabric", "gpu": "0", "card": "GPU-fabric-0", "model": "NVIDIA A100-SXM4-40GB"}
    said = {
        "exp_labels": card | {"severity": "critical", "namespace": "nvidia-gpu-operator", "vendor": "nvidia"},
        "exp_annotations": {
            "summary": "A GPU has not joined its fabric.",
            "description": "GPU 0 of fabric (NVIDIA A100-SXM4-40GB, GPU-fabric-0) cannot run CUDA. See the Fabric "
            "Manager's log. See docs/monitoring.md#gpufabricnotready in the collection gpufleet.openshift.",
        },
    }
    assert_alerts(
        tmp_path, cases, more=[{"eval_time": f"{END}m", "alertname": "GPUFabricNotReady", "exp_alerts": [said]}]
    )


def test_sound_cards_fire_nothing(tmp_path):
    old_xid = [Card(readings={"XID_ERRORS": 79})]
    cases = {
        "application": nvidia(reporting(13, 31, 43)),
        "row-remapped": nvidia(reporting(63), OLD),
        "xid-from-before": nvidia(lambda _minute: old_xid),
        "restarted-with-xid": nvidia(lambda minute: [] if ONSET <= minute < ONSET + 3 else old_xid, OLD),
        "power-cap": nvidia(turning(CLOCK_THROTTLE_REASONS=0x4)),
        "idle-link": nvidia(turning(CLOCK_THROTTLE_REASONS=0x1, PCIE_LINK_GEN=1, GPU_UTIL=0)),
        "hot-moment": nvidia(lambda minute: [Card(readings={"CLOCK_THROTTLE_REASONS": 0x20 * (minute == END - 8)})]),
        "t4-x8": nvidia(turning("Tesla T4", PCIE_LINK_WIDTH=8)),
        "a10g-x8": nvidia(turning("NVIDIA A10G", PCIE_LINK_WIDTH=8)),
        "grace-x1": nvidia(turning("NVIDIA GH200 480GB", PCIE_LINK_WIDTH=1)),
        "vgpu": nvidia(turning("NVIDIA A40-8Q", PCIE_LINK_WIDTH=1, GPU_TEMP=None, ECC_DBE_VOL_TOTAL=None)),
        "repaired": nvidia(turning(RETIRED_SBE=3, UNCORRECTABLE_REMAPPED_ROWS=2, FABRIC_MANAGER_STATUS=3)),
        "old-nvlink-errors": nvidia(lambda _minute: [Card(readings={"NVLINK_RECOVERY_ERROR_COUNT_TOTAL": 5})]),
        "swapped": nvidia(lambda minute: [Card(serial=f"card-{minute >= ONSET}")]),
        "amd-power-cap": amd_slowed("ppt"),
        "amd-corrected": amd(turning(gpu_ecc_correct_total=9, pcie_speed=2.5)),
        "amd-partitions-joined": amd(lambda minute: [Card(serial="1")] * (1 if minute >= ONSET else 3)),
    }
    assert_alerts(tmp_path, {node: (case,) for node, case in cases.items()})


@pytest.mark.deep
def test_only_a_card_that_one_pod_has_left_idle_for_a_day_fires(tmp_path):
    def idle(pod_at=lambda _minute: "team-a/notebook", busy_at=-1, **more):
        readings = {"GPU_UTIL": 0, "DCGM_FI_PROF_GR_ENGINE_ACTIVE": 0, "gpu_gfx_activity": 0}
        return lambda minute: [Card(readings={} if minute == busy_at else readings, pod=pod_at(minute), **more)]

    cases = {
        "held": (nvidia(idle()), "GPUHeldIdle"),
        "mig": (nvidia(idle(mig_instances=1), honors_labels=True), "GPUHeldIdle"),
        "amd": (amd(idle(), honors_labels=True), "GPUHeldIdle"),
        "free": (nvidia(idle(lambda _minute: "")),),
        "amd-free": (amd(idle(lambda _minute: ""), honors_labels=True),),
        "used-at-noon": (nvidia(idle(busy_at=720)),),
        "two-pods": (nvidia(idle(lambda minute: f"team-a/job-{minute // 800}")),),
        "xid-long-ago": (nvidia(reporting(79), OLD),),
    }
    assert_alerts(tmp_path, cases, end=24 * 60 + 15, step=15)


def test_the_alerts_and_the_health_check_agree_on_each_xid():
    for number in set(range(1, 200)) - set(alerts.faults.NVLINK_5):
        card = NvidiaCard(address="0000:05:00.0")
        xid.check_log([card], xid.read_log(f"NVRM: Xid (PCI:0000:05:00): {number}, pid=1"))
        verdicts = [finding.verdict for finding in card.findings]
        alerted = [] if number in alerts.IGNORED_XIDS else ["failed" if number in alerts.FATAL_XIDS else "degraded"]
        assert verdicts == alerted, number
