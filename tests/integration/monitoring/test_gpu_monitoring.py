"""The module on a real API server with no operator at work, and the dashboard on a real Prometheus."""

import json
import re

import pytest
import yaml

from lab import catalog, crds, monitoring, paths
from lab.api import manifest
from lab.exporters import Card, amd_samples, dcgm_samples
from lab.monitoring import PLATFORM_LABEL
from lab.sandbox import wait_until
from lab.servers.prometheus import Endpoint, Prometheus
from tests.support.access import token_with, wait_for_right
from tests.support.running import failure_of, run_module, succeeds

NVIDIA, AMD, CONSOLE, OURS = "gpus", "openshift-amd-gpu", "openshift-config-managed", "gpufleet-monitoring"
INSTALLED = {"gpu-operator-certified": (NVIDIA, "26.3.3"), "amd-gpu-operator": (AMD, "1.4.0")}
KINDS = ("ClusterPolicy", "DeviceConfig", "ConfigMap", "PrometheusRule", "ServiceMonitor", "Role", "RoleBinding")
ARGO = {"annotations": {"argocd.argoproj.io/tracking-id": "gpus"}}
KEY, THEIR_COUNTERS = "dcgm-metrics.csv", "# Ours\nDCGM_FI_DEV_FB_TOTAL, gauge, Total"
DCGM_SERVICE = {"app": "nvidia-dcgm-exporter"}


class Site:
    """Both operators are installed, NVIDIA's in a namespace that it does not label itself."""

    def __init__(self, cluster):
        self.cluster, self.api = cluster, cluster.api
        monitoring.install(self.api)
        packages = {package.name: package for package in catalog.packages(cluster.release)}
        for name, (namespace, version) in INSTALLED.items():
            package = packages[name]
            crds.install(self.api, package.crds)
            self.api.create(manifest("Namespace", namespace))
            spec = {"displayName": name, "version": version, "install": {"strategy": "deployment"}}
            self.api.create(manifest("ClusterServiceVersion", package.csv_name(version), namespace, spec=spec))
        for file in ("plan.yml", "run.yml", "monitoring.yml"):
            for item in yaml.safe_load_all((paths.CHECKOUT / "rbac" / file).read_text()):
                self.api.create(item)

    def objects(self):
        found = [item for kind in (*KINDS, "Namespace") for item in self.api.list(kind)]
        is_given = re.compile("kube-root-ca.crt|gpufleet-run-monitoring").fullmatch
        return [
            item
            for item in found
            if item["metadata"].get("namespace", item["metadata"]["name"]) in (NVIDIA, AMD, CONSOLE, "cluster-policy")
            and not is_given(item["metadata"]["name"])
        ]

    def state(self):
        return {
            (item["kind"], item["metadata"].get("namespace"), item["metadata"]["name"]): (
                [item.get(part) for part in ("spec", "data")],
                [item["metadata"].get(part) or {} for part in ("labels", "annotations")],
            )
            for item in self.objects()
        }

    def reset(self):
        for item in self.objects():
            if item["kind"] == "Namespace":
                self.api.patch(item, {"metadata": {"labels": {PLATFORM_LABEL: None}, "annotations": None}})
            else:
                self.api.delete(item)
        self.api.delete(monitoring.user_workload_prometheus())
        self.api.ensure(monitoring.platform_prometheus())

    def label(self, namespace, value):
        self.api.patch(manifest("Namespace", namespace), {"metadata": {"labels": {PLATFORM_LABEL: value}}})

    def add_policy(self, metadata=None, **exporter):
        spec = {section: {} for section in catalog.REQUIRED_SECTIONS.split()} | {"dcgmExporter": exporter}
        return self.api.create(manifest("ClusterPolicy", "cluster-policy", metadata=metadata, spec=spec))

    def add_device_config(self, **spec):
        return self.api.create(manifest("DeviceConfig", "gpus", AMD, spec={"driver": {"enable": False}, **spec}))

    def live(self, item):
        return self.api.get(item["kind"], item["metadata"]["name"], item["metadata"].get("namespace", ""))

    def as_account(self, token):
        return {"host": self.cluster.url, "api_key": token, "ca_cert": str(self.cluster.authority.certificate)}

    def run(self, check=False, token=None, **arguments):
        connection = self.as_account(token) if token else {"kubeconfig": str(self.cluster.kubeconfig)}
        return run_module("_gpu_monitoring", connection | arguments, check=check, diff=True)

    def converge(self, **arguments):
        """The plan lists what the run then does, and a second run does nothing."""
        before = self.state()
        plan = succeeds(self.run(check=True, **arguments))
        assert self.state() == before
        done = succeeds(self.run(**arguments))
        assert done["written"] == plan["written"] and len(done["diff"]) == len(done["written"])
        assert not succeeds(self.run(**arguments))["changed"]
        return done


@pytest.fixture(scope="module")
def installed(openshift):
    return Site(openshift)


@pytest.fixture
def site(installed):
    installed.reset()
    return installed


def test_the_runs_account_sets_up_both_vendors_and_absent_restores_all(site):
    site.label(NVIDIA, "true")
    policy = site.add_policy(config={"name": ""}, env=[{"name": "THEIRS", "value": "1"}])
    toleration = {"key": "team", "operator": "Exists"}
    config = site.add_device_config(devicePlugin={"devicePluginTolerations": [toleration]})
    rule = {"apiGroups": ["monitoring.coreos.com"], "resources": ["prometheusrules"], "verbs": ["create"]}
    wait_for_right(site.cluster, "gpufleet", "gpufleet-run", rule)
    before, token = site.state(), site.cluster.token("gpufleet", "gpufleet-run")

    done = site.converge(token=token)
    assert not done.get("warnings") and set(done["written"]) == {
        *(f"write {kind} {NVIDIA}/{OURS}" for kind in ("ConfigMap", "ServiceMonitor", "PrometheusRule")),
        *(f"write {kind} {AMD}/{OURS}" for kind in ("Role", "RoleBinding", "ServiceMonitor", "PrometheusRule")),
        *("write ClusterPolicy cluster-policy", f"write DeviceConfig {AMD}/gpus", f"write Namespace {AMD}"),
        f"write ConfigMap {CONSOLE}/{OURS}",
    }
    for item, section in ((policy, "dcgmExporter"), (config, "metricsExporter")):
        assert site.live(item)["spec"] | {section: None} == item["spec"] | {section: None}, "no driver setting changes"
    assert site.live(config)["spec"]["metricsExporter"]["tolerations"] == [toleration]

    site.converge(token=token, state="absent")
    assert site.state() == before


@pytest.mark.deep
def test_a_plan_before_the_operators_settings_exist_names_what_the_run_writes(site):
    plan = succeeds(site.run(check=True, planned_vendors=["nvidia"]))
    assert not succeeds(site.run(planned_vendors=["nvidia"]))["changed"]
    site.add_policy(serviceMonitor={"enabled": True})
    assert succeeds(site.run())["written"] == [step.replace("gpu-cluster-", "cluster-") for step in plan["written"]]
    assert site.api.list("ServiceMonitor") == []


def test_a_plan_leaves_the_exporter_of_our_own_device_config_to_the_operators_stage(site):
    site.api.patch(
        site.add_device_config(), {"metadata": {"labels": {"app.kubernetes.io/managed-by": "gpufleet.openshift"}}}
    )
    assert "DeviceConfig" not in str(succeeds(site.run(check=True, planned_vendors=["amd"]))["written"])
    assert "DeviceConfig" in str(succeeds(site.run(check=True))["written"])


def test_a_sites_own_settings_are_added_to_and_keep_its_later_edits(site):
    counters = site.api.create(manifest("ConfigMap", "counters", NVIDIA, data={KEY: THEIR_COUNTERS}))
    text = '{\n\t"CommonConfig": {"MetricsFieldPrefix": "amd_"},\n\t"GPUConfig": {"Fields": ["gpu_health"]}\n}'
    fields = site.api.create(manifest("ConfigMap", "fields", AMD, data={"config.json": text}))
    policy = site.add_policy(config={"name": "counters"})
    site.add_device_config(metricsExporter={"enable": True, "config": {"name": "fields"}})
    spec = {"selector": {"matchLabels": DCGM_SERVICE}, "endpoints": [{"port": "gpu-metrics"}]}
    site.api.create(manifest("ServiceMonitor", "theirs", NVIDIA, spec=spec))
    site.label(NVIDIA, "true")
    before = site.state()

    site.converge()
    assert site.api.get("ServiceMonitor", OURS, NVIDIA) is None and site.api.get("ConfigMap", OURS, NVIDIA) is None
    given = {s.name for s in amd_samples(site.live(fields)["data"]["config.json"], "gpu-2", [Card()])}
    assert "amd_gpu_ecc_uncorrect_total" in given & set(re.findall(r"\w+", str(site.api.list("PrometheusRule", AMD))))

    # They apply a file of their own, which lacks our lines.
    edited, revision = THEIR_COUNTERS + "\n# More\n", site.live(policy)["spec"]["dcgmExporter"]["env"]
    site.api.patch(counters, {"data": {KEY: edited}})
    assert succeeds(site.run())["written"] == [
        f"write ConfigMap {NVIDIA}/counters",
        "write ClusterPolicy cluster-policy",
    ]
    assert site.live(policy)["spec"]["dcgmExporter"]["env"] != revision, "the exporter restarts"

    succeeds(site.run(state="absent"))
    assert site.live(counters)["data"] == {KEY: edited}
    site.api.patch(counters, {"data": {KEY: THEIR_COUNTERS}})
    assert site.state() == before


@pytest.mark.deep
def test_absent_keeps_our_list_once_the_site_has_added_to_it(site):
    policy = site.add_policy()
    succeeds(site.run())
    own = site.api.get("ConfigMap", OURS, NVIDIA)
    site.api.patch(own, {"data": {KEY: (text := own["data"][KEY] + THEIR_COUNTERS)}})
    assert "counters of yours" in str(site.converge(state="absent")["notes"])
    assert site.live(own)["data"][KEY] == text
    assert site.live(policy)["spec"]["dcgmExporter"] == {"config": {"name": OURS}}


def test_what_argo_cd_owns_is_left_alone_and_its_patch_finishes_the_work(site):
    policy = site.add_policy(ARGO)
    site.api.patch(manifest("Namespace", NVIDIA), {"metadata": ARGO})
    done = site.converge()
    assert site.live(policy) == policy and "Argo CD owns ClusterPolicy" in str(done["warnings"])
    assert done["patches"] == {
        "ClusterPolicy cluster-policy": {"spec": {"dcgmExporter": {"config": {"name": OURS}}}},
        f"Namespace {NVIDIA}": {"metadata": {"labels": {PLATFORM_LABEL: "true"}}},
    }
    site.api.patch(policy, done["patches"]["ClusterPolicy cluster-policy"])
    site.label(NVIDIA, "true")
    again = succeeds(site.run())
    assert not again["changed"] and not again.get("warnings")
    succeeds(site.run(state="absent"))
    assert site.api.get("ConfigMap", OURS, NVIDIA), "the exporter could not start without it"


@pytest.mark.deep
def test_a_list_that_cannot_be_added_to_gets_the_lines_that_it_lacks_in_a_warning(site):
    counters = site.api.create(manifest("ConfigMap", "counters", NVIDIA, ARGO, data={KEY: THEIR_COUNTERS}))
    policy = site.add_policy(config={"name": "counters"})
    assert "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL, counter" in str(succeeds(site.run())["warnings"])
    assert (site.live(counters), site.live(policy)) == (counters, policy)


@pytest.mark.deep
def test_an_inventory_that_empties_the_lists_name_is_not_fought(site):
    policy = site.add_policy(config={"name": ""})
    done = succeeds(site.run(nvidia={"spec": {"dcgmExporter": {"config": {"name": ""}}}}))
    assert site.live(policy) == policy and "nvidia_operator_cluster_policy" in str(done["warnings"])


def test_a_namespace_is_not_taken_from_user_workload_monitoring_nor_labelled_against_the_sites_will(site):
    site.api.create(monitoring.user_workload_prometheus())
    site.add_device_config()
    written = succeeds(site.run())["written"]
    assert f"write PrometheusRule {AMD}/{OURS}" in written and not re.search("Namespace|Role", str(written))

    site.api.delete(monitoring.user_workload_prometheus())
    site.label(AMD, "false")
    assert "oc label namespace" in str(succeeds(site.run())["notes"]) and site.api.list("PrometheusRule") == []
    assert site.api.get("Namespace", AMD)["metadata"]["labels"][PLATFORM_LABEL] == "false"


def test_nothing_changes_without_monitoring_without_rights_or_in_a_narrowed_run(site):
    site.add_policy()
    site.api.patch(manifest("Node", "compute-0"), {"metadata": {"labels": {"nvidia.com/gpu.present": "true"}}})
    before = site.state()
    assert "compute-0, which this run leaves out" in str(succeeds(site.run(left_out_nodes=["compute-0"]))["notes"])
    reading = token_with(site.cluster, [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}])
    for token in (reading, token_with(site.cluster, [])):
        refused = succeeds(site.run(token=token))
        assert not refused["changed"] and "(403)" in str(refused["warnings"])
    assert "gpu_monitoring_manual_url" in failure_of(site.run(manual_url="https://example.com/{{ 1 }}"))
    site.api.delete(monitoring.platform_prometheus())
    assert "does not run" in str(succeeds(site.run())["notes"])
    assert site.state() == before

    site.api.create(monitoring.platform_prometheus())
    assert succeeds(site.run(left_out_nodes=["has-not-joined"]))["changed"]
    assert "leaves out" in failure_of(site.run(state="absent", left_out_nodes=["compute-0"]))


@pytest.mark.deep
def test_each_query_of_the_dashboard_finds_both_vendors_on_a_real_prometheus(site):
    site.add_policy()
    site.add_device_config()
    succeeds(site.run())
    counters = site.api.get("ConfigMap", OURS, NVIDIA)["data"][KEY]
    cards = [Card(pod="team-a/train", recent_xids=[79]), Card(pod="team-a/serve", mig_instances=2), Card()]
    nvidia = list(dcgm_samples(counters, (4, 5, 1), "gpu-1", cards))
    amd = [Card("102-G30211-00", pod="team-b/train")]
    amd_service = {"app.kubernetes.io/service": "gpus-metrics-exporter"}
    server = Prometheus(site.cluster.sandbox, site.api)
    server.start(
        [
            Endpoint(NVIDIA, "nvidia-dcgm-exporter", DCGM_SERVICE, "gpu-metrics", nvidia),
            Endpoint(AMD, "gpus-metrics-exporter", amd_service, "exporter-port", list(amd_samples(None, "gpu-2", amd))),
        ]
    )
    config_map = site.api.get("ConfigMap", OURS, CONSOLE)
    [board] = map(json.loads, config_map["data"].values())
    panels = [panel for row in board["rows"] for panel in row["panels"]]
    assert config_map["metadata"]["labels"]["console.openshift.io/dashboard"] == "true"
    assert {panel["type"] for panel in panels} == {"singlestat", "table", "graph"}

    def shown(panel, node=".+"):
        return [server.query(target["expr"].replace("$node", node)) for target in panel["targets"]]

    # The rate needs two scrapes, and is the last to appear.
    wait_until(lambda: len(shown(panels[-1])[0]) == 4 and server.query('ALERTS{alertstate="firing"}'), "the rules")
    numbers = {panel["title"]: shown(panel)[0][0][1] for panel in panels if panel["type"] == "singlestat"}
    assert numbers == {"GPUs": 4, "Held by pods": 3, "Mean utilization": pytest.approx(0.8), "Firing alerts": 1}
    for panel in (panel for panel in panels if panel["type"] != "singlestat"):
        both = {"gpu-1"} if panel["title"] == "Alerts" else {"gpu-1", "gpu-2"}
        columns = {style["pattern"] for style in panel.get("styles", ()) if style["type"] == "string"}
        for rows, chosen in zip(shown(panel), shown(panel, "gpu-1"), strict=True):
            assert {labels["node"] for labels, _ in rows} == both, panel["title"]
            assert {labels["node"] for labels, _ in chosen} == {"gpu-1"}
            assert all(columns <= labels.keys() for labels, _ in rows), panel["title"]
    holders = shown(next(panel for panel in panels if panel["title"] == "Who holds the GPUs"))[0]
    pods = sorted(f"{labels['workload_namespace']}/{labels['workload_pod']}" for labels, _ in holders)
    assert pods == ["team-a/serve", "team-a/train", "team-b/train"]
    series, label = re.fullmatch(r"label_values\((.*), (.*)\)", board["templating"]["list"][0]["query"]).groups()
    assert {labels[label] for labels, _ in server.query(series)} == {"gpu-1", "gpu-2"}
