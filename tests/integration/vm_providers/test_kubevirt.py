"""What is particular to OpenShift Virtualization. test_every_provider.py has the rest."""

import contextlib
import json
import re
import shlex

import pytest
import yaml

from lab import paths
from lab.api import ApiFailure, manifest, path_of
from lab.sandbox import Sandbox, wait_until
from lab.servers.guests import posted
from lab.servers.kubevirt import DOMAIN, NAMESPACE, SETTINGS, network, permit, resource_of
from lab.standins.base import owned_by
from tests.integration.vm_providers.adapters.kubevirt import HOST, Adapter
from tests.support.running import failure_of, run_module, succeeds

A, B = "gpu-1.ocp4.example.com", "gpu-2.ocp4.example.com"
IGNITION = json.dumps({"ignition": {"version": "3.2.0"}})
CLUSTER = {"id": "the-guest", "version": "4.21.3"}
PERMITTED = [permit("L40S"), permit("T4")]
NO_CONNECTION = dict.fromkeys(("host", "api_key", "ca_cert"))


def vm(name=A, model="L40S", count=1, **more):
    mac = f"52:54:00:00:00:0{name[4]}"
    return {"name": name, "host": HOST, "mac": mac, "gpus": {"model": model, "count": count}, **more}


class Host(Adapter):
    def run(self, *vms, check=False, env=None, **options):
        arguments = self.options() | {"vms": vms, "cluster": CLUSTER, "ignition": IGNITION, "wait_timeout": 300}
        return run_module("_kubevirt_vms", arguments | options, check=check, env=env)

    def does(self, wish, **options):
        [own] = succeeds(self.run(wish, **options))["vms"]
        assert own["ok"], own["reason"]
        return own

    def fails(self, wish, **options):
        [own] = succeeds(self.run(wish, **options))["vms"]
        assert not own["ok"], own["actions"]
        return own["reason"]

    def refuses(self, wish, **options):
        return self.fails(wish, check=True, **options)

    def guests(self):
        return {guest.name: guest for guest in posted(self.sandbox.folder)}

    def edit_template(self, changes):
        self.api.patch(manifest("VirtualMachine", A, NAMESPACE), {"spec": {"template": changes}})

    @contextlib.contextmanager
    def having(self, item):
        self.api.create(item)
        try:
            yield
        finally:
            self.api.delete(item)

    @contextlib.contextmanager
    def fault(self, name):
        self.cluster.set_faults(name)
        try:
            yield
        finally:
            self.cluster.set_faults()


@pytest.fixture(scope="module")
def started():
    with Sandbox.temporary() as sandbox:
        yield Host(sandbox)


@pytest.fixture
def host(started):
    started.reset()
    started.server.set_permitted(PERMITTED)
    return started


def test_the_host_cluster_is_confirmed_and_gets_nothing_of_the_guests_connection(host):
    assert f"passthrough_vm_kubevirt_cluster_domain: {DOMAIN}" in failure_of(host.run(host_domain=""))
    assert "Wrong host cluster" in failure_of(host.run(host_domain="ocp4.example.com"))
    assert "Wrong host cluster" in failure_of(host.run(host_id="another"))

    # Each of these would get the call through, were it used.
    admin = str(host.cluster.kubeconfig)
    guests = {"KUBECONFIG": admin, "K8S_AUTH_KUBECONFIG": admin, "K8S_AUTH_API_KEY": host.secrets[0]}
    guests |= {"K8S_AUTH_HOST": host.cluster.url, "K8S_AUTH_VERIFY_SSL": "false"}
    assert "no api_key" in failure_of(host.run(api_key="", env=guests))
    assert "does not say where" in failure_of(host.run(host="", env=guests))
    assert "does not say where" in failure_of(host.run(**NO_CONNECTION, env=guests))
    untrusted = failure_of(host.run(ca_cert=None, env=guests))
    assert "not trusted" in untrusted and "K8S_AUTH" not in untrusted
    # And these would stop it.
    guests = {"K8S_AUTH_API_KEY": "the-guests-token", "K8S_AUTH_IMPERSONATE_USER": "nobody"}
    assert succeeds(host.run(**NO_CONNECTION, kubeconfig=admin, env=guests))["cards"]


def test_the_guest_clusters_module_defaults_do_not_reach_the_module():
    groups = yaml.safe_load((paths.CHECKOUT / "meta/runtime.yml").read_text())["action_groups"]
    assert "node_csr" in groups["cluster"] and all("_kubevirt_vms" not in group for group in groups.values())


def test_deleting_the_accounts_does_not_delete_the_namespace_with_the_disks():
    kinds = {item["kind"] for item in yaml.safe_load_all((paths.CHECKOUT / "rbac/kubevirt.yml").read_text())}
    assert "ServiceAccount" in kinds and "Namespace" not in kinds


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_a_model_that_is_not_permitted_gets_a_patch_that_permits_it_and_keeps_the_others(host, version):
    host.server.set_permitted([permit("T4"), permit("A30", disabled=True)], version)
    assert '"disabled": false' in host.refuses(vm(model="A30"))
    command = shlex.split(re.search("`(oc patch .*)`", host.refuses(vm()))[1])
    assert command[2] == f"hyperconvergeds.{version}.hco.kubevirt.io"
    host.api.request("PATCH", f"{SETTINGS.format(version)}/{command[3]}", json.loads(command[-1]))
    assert [own["ok"] for own in host.run(vm(), vm(B, "T4"), check=True)["vms"]] == [True, True]


def test_a_vm_boots_with_its_full_name_and_a_drain_of_its_host_is_as_the_plan_says(host):
    made = " ".join(host.does(vm(count=2, node={"name": A}))["actions"])
    assert f"It cannot migrate: a drain of {HOST}" in made
    # The lab posts no guest with Secure Boot, too small a window, another image or network, or a wrong Secret key.
    guest = host.guests()[A]
    assert (guest.host_name, [device.device for device in guest.devices]) == (A, ["26b9", "26b9"])

    node, [pod] = manifest("Node", HOST), host.api.list("Pod", NAMESPACE)
    host.api.patch(node, {"spec": {"unschedulable": True}})
    try:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["metadata"]["name"]}}
        host.api.request("POST", f"{path_of('Pod', pod['metadata']['name'], NAMESPACE)}/eviction", eviction)
        wait_until(lambda: A not in host.guests(), "the VM to stop")
        assert "cordoned" in host.refuses(vm(state="restarted"))
    finally:
        host.api.patch(node, {"spec": {"unschedulable": False}})
    assert wait_until(lambda: host.guests().get(A), "the VM to start again").disk == guest.disk


def test_edits_that_would_cost_the_gpus_are_drift_and_other_edits_stay(host):
    host.does(vm())
    domain = {
        "firmware": {"bootloader": {"efi": {"secureBoot": None}}},
        "features": {"smm": {}},
        "cpu": {"model": None},
    }
    spec = {"domain": domain, "evictionStrategy": "LiveMigrate", "priorityClassName": "ours"}
    host.edit_template({"metadata": {"annotations": {"kubevirt.io/disablePCIHole64": "true"}}, "spec": spec})
    drift = " ".join(host.does(vm())["drift"])
    assert all(trap in drift for trap in ("Secure Boot", "CPU model", "MMIO window", "eviction strategy"))
    host.does(vm(state="restarted"))
    assert A not in host.guests()
    [pod] = host.api.list("Pod", NAMESPACE)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["metadata"]["name"]}}
    with pytest.raises(ApiFailure, match="not live-migratable"):
        host.api.request("POST", f"{path_of('Pod', pod['metadata']['name'], NAMESPACE)}/eviction", eviction)

    host.does(vm(state="halted"))
    assert host.does(vm())["drift"] == [] and A in host.guests()
    assert host.api.get("VirtualMachineInstance", A, NAMESPACE)["spec"]["priorityClassName"] == "ours"


def test_a_vm_left_to_its_clusters_eviction_strategy_gets_its_own_again(host):
    host.does(vm(state="stopped"))
    host.edit_template({"spec": {"evictionStrategy": None}})
    host.does(vm())
    assert host.does(vm())["drift"] == []


def test_a_host_in_the_nodes_own_cluster_must_be_out_of_the_gpu_operators_reach(host):
    same = CLUSTER | {"id": host.api.get("ClusterVersion", "version")["spec"]["clusterID"]}
    wish, opt_out, sandbox = (
        f"nvidia.com/gpu.{key}" for key in ("workload.config", "deploy.operands", "deploy.vfio-manager")
    )

    def label(labels):
        host.api.patch(manifest("Node", HOST), {"metadata": {"labels": labels}})

    try:
        assert f"{HOST} --overwrite {wish}=vm-passthrough {opt_out}=false`" in host.refuses(vm(), cluster=same)
        label({wish: "vm-passthrough"})
        assert f"--overwrite {opt_out}=false`" in host.refuses(vm(), cluster=same)
        for labels in ({opt_out: "false"}, {opt_out: None, sandbox: "true"}):
            label(labels)
            host.does(vm(), check=True, cluster=same)
    finally:
        label(dict.fromkeys((wish, opt_out, sandbox)))


def test_pods_and_stopped_vms_hold_cards_and_another_hosts_cards_do_not_count(host):
    limits = {"resources": {"limits": {resource_of("L40S"): "1"}}}
    spec = {"nodeName": HOST, "containers": [{"name": "main", "image": "registry.example.com/job", **limits}]}
    host.api.create(manifest("Pod", "job", NAMESPACE, spec=spec))
    host.add_foreign("desktop", "T4", "Halted", mac="52:54:00:00:00:02")
    host.server.add_host("metal-2", 1, {resource_of("L40S"): 1})
    try:
        assert f"1 held by the pod {NAMESPACE}/job" in host.refuses(vm(count=2))
        assert f"the VM {NAMESPACE}/desktop" in host.refuses(vm(model="T4"))
        assert "has the same MAC" in host.refuses(vm(B))
        assert f"{HOST}, metal-2" in host.refuses(vm(host="metal-3"))
        free = [(card["host"], card["model"]) for card in host.run()["cards"] if not card["holders"]]
        assert free == [(HOST, "L40S"), ("metal-2", "L40S")]
        host.does(vm(host="Metal-2", state="stopped"))
        assert "Its VM is on metal-2" in host.refuses(vm())
    finally:
        host.api.delete(manifest("Node", "metal-2"))


def test_the_plan_refuses_what_would_fail_late(host):
    assert "no NetworkAttachmentDefinition" in host.refuses(vm(), network="other")
    with host.having(network("managed", ipam={"type": "whereabouts"})):
        assert "hands out addresses" in host.refuses(vm(), network="managed")
    with host.having(network("inner", type="ovn-k8s-cni-overlay", topology="layer2")):
        assert "is an overlay" in host.refuses(vm(), network="inner")
    assert "no storage class slow" in host.refuses(vm(), storage_class="slow")
    assert "no RHCOS image for KubeVirt" in host.refuses(vm(), cluster_images=[])
    assert "do not fit" in host.refuses(vm(memory_mib=256 * 1024))
    assert "no PCI address" in host.refuses(vm(gpus=["0000:31:00.0"]))
    # Only the host cluster's webhook knows this one, and a run makes nothing before it has asked.
    assert "Illegal registry source" in host.fails(vm(), image="https://registry.example.com/rhcos")
    assert host.leftovers() == []

    reader = host.cluster.token(NAMESPACE, "gpufleet-vms-plan")
    plan = succeeds(host.run(vm(), check=True, api_key=reader))
    assert plan["vms"][0]["actions"] and "may not change the VMs" in str(plan["warnings"])


def test_a_failed_state_ends_the_wait_and_the_next_run_mends_it(host):
    assert "Its disk cannot be made: ImagePullFailed" in host.fails(vm(), image="missing.example.com/rhcos")
    with host.fault("qemu-fails"):
        assert "It cannot start: CrashLoopBackOff" in host.fails(vm())
    quota = manifest("ResourceQuota", "none", NAMESPACE, spec={"hard": {"pods": "0"}})
    with host.having(quota):
        wait_until(lambda: host.api.get("ResourceQuota", "none", NAMESPACE)["status"].get("used"), "the quota")
        assert "exceeded quota" in host.fails(vm())
        host.does(vm(state="halted"))
    host.edit_template({"spec": {"nodeSelector": {"rack": "none"}}})
    assert "It cannot start: ErrorUnschedulable" in host.fails(vm())
    host.edit_template({"spec": {"nodeSelector": {"rack": None}}})
    host.does(vm())
    assert A in host.guests()


def test_large_cards_are_refused_where_the_firmware_has_a_fixed_window(host):
    version = host.api.get("ClusterVersion", "version")
    host.api.set_status(version, {"history": [{**version["status"]["history"][0], "version": "4.12.60"}]})
    try:
        assert "64-bit MMIO window" in host.refuses(vm())
        host.does(vm(model="T4"), check=True)
    finally:
        host.api.set_status(version, version["status"])


def test_a_whole_hgx_board_comes_with_its_nvswitches(host):
    model, switch = (
        "H100-80GB-HBM3",
        {"pciDeviceSelector": "10DE:22A3", "resourceName": "nvidia.com/GH100_H100_NVSWITCH"},
    )
    host.server.set_permitted([permit(model)])
    host.server.add_host("hgx-1", 2, {resource_of(model): 8, switch["resourceName"]: 4})
    try:
        refusal = host.refuses(vm(model="H100", count=8, host="hgx-1"))
        assert json.dumps(switch | {"externalResourceProvider": True}) in refusal
        assert "only part of an HGX board" in str(host.run(vm(model="H100", host="hgx-1"), check=True)["warnings"])
        host.server.set_permitted([permit(model), switch])
        host.does(vm(model="H100", count=8, host="hgx-1"))
        assert [device.device for device in host.guests()[A].devices] == ["2330"] * 8 + ["22a3"] * 4
    finally:
        host.reset()
        host.api.delete(manifest("Node", "hgx-1"))


def test_a_resource_that_stands_for_two_models_is_refused(host):
    host.server.set_permitted([permit("L40S"), permit("L40", resourceName=resource_of("L40S"))])
    assert "could get either" in host.refuses(vm())


def test_a_slow_import_is_named_and_then_only_waited_for(host):
    late = manifest("StorageClass", "local", provisioner="example.com/lvm", volumeBindingMode="WaitForFirstConsumer")
    with host.having(late):
        with host.fault("slow-import"):
            assert "It did not start in 0 s" in host.fails(vm(), storage_class="local", wait_timeout=0)
            disks = host.disks()
            for_another = host.does(vm(), check=True, storage_class="local", cluster=CLUSTER | {"id": "another"})
            assert "delete the unfinished disk" in str(for_another["actions"])
        assert host.does(vm(), storage_class="local")["actions"] in ([], ["start it"])
        assert host.disks() == disks and A in host.guests()


def test_a_disk_that_was_added_to_the_vm_outlives_it_and_is_not_taken_for_the_systems(host):
    host.does(vm(state="stopped"))
    machine = host.api.get("VirtualMachine", A, NAMESPACE)
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    host.api.create(owned_by(machine, manifest("PersistentVolumeClaim", "models", NAMESPACE, spec=spec)))
    added = {"name": "models", "persistentVolumeClaim": {"claimName": "models"}}
    host.edit_template({"spec": {"volumes": [added, *machine["spec"]["template"]["spec"]["volumes"]]}})
    removal = succeeds(host.run(vm(state="absent", delete_disk=True)))
    assert removal["vms"][0]["ok"] and "its other disks stay" in str(removal["warnings"])
    [left] = (claim["metadata"] for claim in host.api.list("PersistentVolumeClaim", NAMESPACE))
    assert left["name"] == "models" and not left.get("ownerReferences")


def test_a_disk_that_belongs_to_the_vm_outlives_it_and_a_foreign_one_is_never_deleted(host):
    host.does(vm())
    disks, owner = host.disks(), host.api.get("VirtualMachine", A, NAMESPACE)
    reference = {"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachine", "name": A, "uid": owner["metadata"]["uid"]}
    volume = manifest("DataVolume", f"{A}-root", NAMESPACE)
    host.api.patch(volume, {"metadata": {"ownerReferences": [reference]}})
    host.does(vm(state="absent"))
    kept = host.api.get("DataVolume", f"{A}-root", NAMESPACE)["metadata"]
    assert host.disks() == disks and not kept.get("ownerReferences")

    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    host.api.create(manifest("PersistentVolumeClaim", f"{B}-root", NAMESPACE, spec=spec))
    assert "has no record" in host.refuses(vm(B))
    assert "does not delete it" in host.fails(vm(B, state="absent", delete_disk=True))
