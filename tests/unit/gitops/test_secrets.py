"""What counts as a secret in a manifest."""

import base64

import pytest

from plugins.module_utils.kube.kinds import CLUSTER_POLICY, MACHINE_CONFIG
from plugins.module_utils.stack.gitops.secrets import held_secrets, named_secrets


def policy(**driver):
    return CLUSTER_POLICY.new("policy", spec={"driver": driver})


@pytest.mark.parametrize(
    ("driver", "path"),
    [
        ({"env": [{"name": "NGC_API_KEY", "value": "abc"}]}, "env[NGC_API_KEY]"),
        ({"env": [{"name": "HTTPS_PROXY", "value": "http://me:abc@proxy:3128"}]}, "env[HTTPS_PROXY]"),
        ({"env": [{"name": "https_proxy", "value": "me:abc@proxy:3128"}]}, "env[https_proxy]"),
        ({"env": [{"name": "HTTP_PROXY", "value": "http://me:a/bc@proxy"}]}, "env[HTTP_PROXY]"),
        ({"env": [{"name": "NGC_API_KEY", "value": "abc", "valueFrom": None}]}, "env[NGC_API_KEY]"),
        ({"rhsm": {"activation-key": "abc"}}, "rhsm.activation-key"),
        ({"args": ["--token", "abc"]}, "args[--token]"),
        ({"args": ["--password=abc"]}, "args"),
        ({"registry": {"password": "abc"}}, "registry.password"),
    ],
)
def test_a_secret_is_found_by_its_name_or_its_shape(driver, path):
    assert held_secrets(CLUSTER_POLICY, policy(**driver)) == [f"spec.driver.{path}"]


@pytest.mark.parametrize(
    "driver",
    [
        {"proxyImage": "proxy:1.2@sha256:abc"},
        {"image": "mirror:5000/driver:580@sha256:abc"},
        {"contact": "team:gpus@example.com"},
        {"repository": "https://mirror:5000/team@site"},
        {"tags": [{"name": "kubernetes.io/cluster/compass-x7k2p", "value": "owned"}]},
    ],
)
def test_images_ports_and_a_clusters_name_are_no_secrets(driver):
    assert held_secrets(CLUSTER_POLICY, policy(**driver)) == []


def test_a_key_inside_a_machine_config_is_found():
    source = "data:;base64," + base64.b64encode(b"-----BEGIN RSA PRIVATE KEY-----\nabc\n").decode()
    storage = {"files": [{"path": "/etc/pki/a.pem", "mode": 0o600, "contents": {"source": source}}]}
    config = MACHINE_CONFIG.new("99-a", spec={"config": {"ignition": {"version": "3.2.0"}, "storage": storage}})
    assert held_secrets(MACHINE_CONFIG, config) == ["the file /etc/pki/a.pem"]


def test_what_only_names_a_secret_is_listed_and_not_refused():
    env = [
        {"name": "NGC_API_KEY", "valueFrom": {"secretKeyRef": {"name": "ngc", "key": "key"}}},
        {"name": "TOKEN_FILE", "value": "/run/token"},
        {"name": "USE_TOKEN", "value": "true"},
    ]
    item = policy(env=env, imagePullSecrets=["pull"], licensingConfig={"secretName": "nls", "configMapName": "grid"})
    assert held_secrets(CLUSTER_POLICY, item) == []
    names = [name for name, _path in named_secrets(CLUSTER_POLICY, item)]
    assert names == ["Secret ngc", "Secret pull", "Secret nls", "ConfigMap grid"]
