"""The connection, the client and the waiter against the real API server."""

import itertools
import json
import socket
import threading

import pytest

from lab import site
from lab.api import manifest
from lab.faulty_api import FaultyApi
from lab.sandbox import wait_until
from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.kube import client
from plugins.module_utils.kube.connection import Connection
from plugins.module_utils.kube.kinds import CLUSTER_POLICY, CONFIG_MAP, NODE
from plugins.module_utils.kube.objects import name_of
from plugins.module_utils.kube.waiter import Pending, WaitTimeout, Watch, wait_for
from tests.support.access import expired_token, token_with
from tests.support.running import failure_of, run_module, run_playbook, succeeds

DOMAIN = {"domain": site.CLUSTER_DOMAIN}
READ_ALL = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]


@pytest.fixture
def cluster(openshift):
    return client.Cluster(Connection({"kubeconfig": str(openshift.kubeconfig)}))


def credential(openshift, token):
    """What AWX's OpenShift credential injects."""
    return {
        "K8S_AUTH_HOST": f"{openshift.url}/",
        "K8S_AUTH_API_KEY": f"{token}\n",
        "K8S_AUTH_SSL_CA_CERT": str(openshift.authority.certificate),
        "K8S_AUTH_VERIFY_SSL": "True",
    }


def test_a_token_in_the_environment_needs_no_kubeconfig(openshift):
    result = succeeds(run_module("_cluster_check", DOMAIN, env=credential(openshift, token_with(openshift, READ_ALL))))
    assert result["cluster"]["version"] == openshift.release.openshift


def test_an_expired_token_is_named_and_not_shown(openshift):
    token = expired_token(openshift)
    result = run_module("_cluster_check", DOMAIN, env=credential(openshift, token))
    assert "expired" in failure_of(result) and token not in json.dumps(result)


def test_a_missing_permission_is_named(openshift):
    result = run_module("_cluster_check", DOMAIN, env=credential(openshift, token_with(openshift, [])))
    assert 'cannot get resource "clusterversions"' in failure_of(result)


def test_a_certificate_is_checked_unless_that_is_switched_off(openshift):
    environment = credential(openshift, token_with(openshift, READ_ALL)) | {"K8S_AUTH_SSL_CA_CERT": ""}
    assert "is not trusted" in failure_of(run_module("_cluster_check", DOMAIN, env=environment))
    succeeds(run_module("_cluster_check", DOMAIN, env=environment | {"K8S_AUTH_VERIFY_SSL": "False"}))


def test_an_inline_kubeconfig_hides_its_key_and_nothing_else(openshift):
    config = json.loads(openshift.kubeconfig.read_text())
    task = {"gpufleet.openshift._cluster_check": {"domain": "lab.example.org", "kubeconfig": "{{ config }}"}}
    inventory = {"all": {"vars": {"config": config}}}
    run = run_playbook([{"hosts": "localhost", "gather_facts": False, "tasks": [task]}], inventory, "-vvv")
    assert "not lab.example.org" in run.folded
    assert config["users"][0]["user"]["client-key-data"][-60:] not in run.output


@pytest.mark.parametrize(
    ("text", "cause"), [("", "Cannot use the kubeconfig"), ("users: [token: s3cret", "not a valid")]
)
def test_a_broken_kubeconfig_is_named_and_not_quoted(tmp_path, text, cause):
    (tmp_path / "config").write_text(text)
    message = failure_of(run_module("_cluster_check", {"kubeconfig": tmp_path / "config"}))
    assert cause in message and "s3cret" not in message


def test_an_address_where_nothing_answers_is_named(monkeypatch):
    monkeypatch.setattr(client, "FIRST_CONNECT_RETRY_SECONDS", 0.5)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        host = f"https://127.0.0.1:{not_listening.getsockname()[1]}"
        with pytest.raises(GpuFleetError, match=f"Cannot reach the cluster's API at {host}"):
            client.Cluster(Connection({"host": host, "api_key": "sha256~x"})).get(NODE, "compute-0")


def test_lists_are_read_in_pages_and_an_unknown_kind_is_empty(cluster, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 2)
    assert len(list(cluster.pages(NODE))) == 3
    assert sorted(map(name_of, cluster.items(NODE))) == sorted(site.EXISTING_NODES)
    assert list(cluster.items(CLUSTER_POLICY)) == [] and not cluster.serves(CLUSTER_POLICY)


def test_a_wait_that_runs_out_says_what_it_last_saw(cluster):
    with pytest.raises(WaitTimeout, match=r"a seventh node after 1 s\. Last seen: only 6"):
        wait_for(cluster, "a seventh node", [Watch(NODE)], lambda nodes: Pending(f"only {len(nodes)}"), 1)


def test_a_wait_outlasts_a_restart_of_the_api_server(openshift, cluster):
    looked = threading.Event()

    def restart_then_create():
        wait_until(looked.is_set, "the first look")
        openshift.sandbox.stop("kube-apiserver", how=9)
        openshift.sandbox.restart("kube-apiserver")
        openshift.wait_until_ready()
        openshift.api.create(manifest("ConfigMap", "late", "default", data={"said": "hello"}))

    def judge(found):
        looked.set()
        return found[0]["data"] if found else Pending("absent")

    threading.Thread(target=restart_then_create).start()
    watch = Watch(CONFIG_MAP, "default", field_selector="metadata.name=late")
    assert wait_for(cluster, "a ConfigMap", [watch], judge, 180) == {"said": "hello"}


def test_a_write_whose_answer_is_lost_counts_as_made(openshift, monkeypatch):
    door = FaultyApi(openshift, 0, 0)
    faults = itertools.cycle(["lost", None])
    monkeypatch.setattr(door, "pick", lambda possible, is_write: next(faults) if is_write else None)
    with door.serving() as connection:
        cluster = client.Cluster(Connection(connection))
        made = cluster.create(CONFIG_MAP, CONFIG_MAP.new("once", "default", data={"said": "hello"}))
        assert made["metadata"]["uid"] == openshift.api.get("ConfigMap", "once", "default")["metadata"]["uid"]
        assert cluster.replace(CONFIG_MAP, {**made, "data": {"said": "again"}})["data"] == {"said": "again"}
        with pytest.raises(client.ApiError, match="already exists"):
            cluster.create(CONFIG_MAP, CONFIG_MAP.new("once", "default", data={"said": "something else"}))
