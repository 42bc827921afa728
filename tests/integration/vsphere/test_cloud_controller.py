"""On a cluster of platform vSphere, a VM that the cloud controller would not find is refused in the plan."""

import base64
import json
import ssl
import urllib.request

from lab.api import manifest
from lab.kubelet import UNINITIALIZED
from lab.nodes import node_manifest
from lab.sandbox import wait_until
from lab.servers.vsphere import DATACENTER, PASSWORD, PORT_GROUP, USER, Vsphere, result_of, vim
from tests.integration.vsphere.calls import CARDS, A, B, Calls, vm
from tests.support.running import run_module, succeeds

SEARCH = {"vcenters": [{"server": "127.0.0.1", "datacenters": [DATACENTER]}]}
ZONES = SEARCH | {"tag_categories": ["openshift-region", "openshift-zone"]}


def tag(vsphere, thing, category):
    outside = vsphere.connection_from_outside
    context = ssl.create_default_context(cafile=outside["ca_file"])
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))

    def post(path, body, **headers):
        url = f"https://127.0.0.1:{outside['port']}/rest/com/vmware/cis/{path}"
        with opener.open(urllib.request.Request(url, json.dumps(body).encode(), headers)) as answer:
            return json.loads(answer.read() or "{}").get("value")

    login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
    session = {"vmware-api-session-id": post("session", {}, Authorization=f"Basic {login}")}
    kind = post("tagging/category", {"create_spec": {"name": category, "cardinality": "SINGLE"}}, **session)
    made = post("tagging/tag", {"create_spec": {"name": "east", "category_id": kind}}, **session)
    target = {"object_id": {"type": thing._wsdlName, "id": thing._moId}}
    post(f"tagging/tag-association/id:{made}?~action=attach", target, **session)


def test_a_vm_where_it_does_not_search_is_refused(calls):
    elsewhere = {"vcenters": [{"server": "vc-2.example.com", "datacenters": []}]}
    assert "knows only vc-2.example.com" in calls.refuses(vm(), cloud_controller=elsewhere)
    other_datacenter = {"vcenters": [{"server": "127.0.0.1", "datacenters": ["C0"]}]}
    assert "searches only the datacenters C0" in calls.refuses(vm(), cloud_controller=other_datacenter)
    assert "is unknown" in calls.refuses(vm(), cloud_controller={"msg": "Forbidden."})
    one_network = SEARCH | {"networks": [PORT_GROUP, PORT_GROUP]}
    assert f"only from {PORT_GROUP}, not from VM Network" in calls.refuses(vm(), cloud_controller=one_network)
    calls.does(vm(network=PORT_GROUP), cloud_controller=one_network)
    # A node that has joined was found, so nothing stands in the way of its restart.
    calls.does(vm(state="stopped", node={"registered": True}), cloud_controller=elsewhere)


def test_another_guest_of_the_nodes_name_is_refused(calls, vsphere):
    twin = vsphere.add_vm("old-copy", extraConfig=[vim.option.OptionValue(key="guestinfo.hostname", value=A)])
    result_of(twin.PowerOnVM_Task())
    assert f"/DC0/vm/old-copy also calls itself {A}" in calls.refuses(vm(), cloud_controller=SEARCH)


def test_a_cluster_with_zones_needs_both_tags_above_the_host(calls, vsphere):
    tag(vsphere, vsphere.find(DATACENTER, vim.Datacenter), "openshift-region")
    assert "tags of openshift-region and openshift-zone" in calls.refuses(vm(), cloud_controller=ZONES)
    tag(vsphere, vsphere.all(vim.ClusterComputeResource)[0], "openshift-zone")
    calls.does(vm(), cloud_controller=ZONES)


def test_the_config_is_read_from_the_cluster_and_the_controller_finds_only_our_vm(openshift):
    (vsphere := Vsphere(openshift.sandbox)).start(CARDS)
    vsphere.become_platform_of(openshift.api, server="127.0.0.1")
    search = succeeds(run_module("_vsphere_cloud_info", {}, cluster=openshift))
    assert search["vcenters"] == SEARCH["vcenters"]
    Calls(vsphere).does(vm(), cloud_controller=search)
    for name in (B, A):
        openshift.api.create(node_manifest(name, "192.0.2.31", openshift.release))
        openshift.api.patch(manifest("Node", name), {"spec": {"taints": [UNINITIALIZED]}})
    openshift.start_standins("vsphere_cloud")
    wait_until(lambda: UNINITIALIZED not in openshift.api.get("Node", A)["spec"].get("taints", ()), "the taint to go")
    assert UNINITIALIZED in openshift.api.get("Node", B)["spec"]["taints"]
