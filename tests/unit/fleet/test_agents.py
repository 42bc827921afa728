import pytest

from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.stack.agents.deployment import restricted_context
from plugins.module_utils.stack.agents.manifests import KIND_LABEL, Agent
from plugins.module_utils.stack.agents.rollout import judge_rollout

DEFAULTS = {
    "name": "agent",
    "namespace": "agents",
    "images": {"amd": "registry.example.com:5000/agent@sha256:ab12"},
    "overrides": {},
    "management_libraries": [],
    "privileged": False,
    "state": "present",
}


def daemon_set(version="v1.34.1", **params):
    return Agent.from_params(DEFAULTS | params).daemon_set("amd", None, restricted_context(version))


@pytest.mark.parametrize(("version", "named"), [("v1.21.1+6438632", False), ("v1.24.0", True), ("", True)])
def test_a_seccomp_profile_is_named_only_where_openshift_admits_one(version, named):
    context = daemon_set(version)["spec"]["template"]["spec"]["containers"][0]["securityContext"]
    assert ("seccompProfile" in context, context["runAsNonRoot"]) == (named, True)


def test_numbers_and_booleans_become_text_where_the_server_takes_only_text():
    container = {"args": ["--port", 9400], "env": [{"name": "DEBUG", "value": True}], "ports": [{"containerPort": 1}]}
    overrides = {"all": {"annotations": {"scrape": True}, "labels": {"tier": 1}, "container": container}}
    template = daemon_set(overrides=overrides)["spec"]["template"]
    assert (template["metadata"]["annotations"]["scrape"], template["metadata"]["labels"]["tier"]) == ("true", "1")
    (made,) = template["spec"]["containers"]
    assert (made["args"], made["env"][-1]["value"], made["ports"]) == (["--port", "9400"], "true", container["ports"])


def test_an_empty_affinity_cannot_put_an_agent_on_every_node():
    with pytest.raises(GpuFleetError, match="may not set or remove"):
        daemon_set(overrides={"amd": {"pod": {"affinity": None}}})


@pytest.mark.parametrize("image", [{"image": "agent"}, "agent: 1.4", "docker://agent", "agent:", True])
def test_what_is_not_an_images_name_is_refused(image):
    with pytest.raises(GpuFleetError, match="is not a name such as"):
        daemon_set(images={"amd": image})


def test_an_update_that_waits_names_the_node_that_is_down():
    live = daemon_set() | {"status": {"observedGeneration": 2, "desiredNumberScheduled": 2}}
    live["metadata"]["generation"] = 2
    pods = [{"metadata": {"name": n, "labels": {KIND_LABEL: "amd"}}, "spec": {"nodeName": n}} for n in ("up", "gone")]
    nodes = [{"metadata": {"name": "up"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}]
    assert "such as gone" in str(judge_rollout([live], [live], pods, nodes))
