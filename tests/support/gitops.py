"""Rendering a tree with the plan's rights, and applying it with the real oc."""

import difflib
import itertools
import json
import subprocess
import tempfile
from pathlib import Path

import yaml

from lab import paths
from lab.brownfield import TRACKING
from lab.sandbox import wait_until
from plugins.module_utils.kube.draft import DRAFT_FILE_VARIABLE
from tests.support.access import wait_for_right
from tests.support.running import run_module, run_playbook, succeeds

WAVE = "argocd.argoproj.io/sync-wave"


def plan_account(cluster):
    """A kubeconfig with the rights of rbac/plan.yml."""
    succeeded(oc(cluster, "apply", "-f", paths.CHECKOUT / "rbac/plan.yml"))
    wait_for_right(cluster, "gpufleet", "gpufleet-plan", {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]})
    config, file = yaml.safe_load(cluster.kubeconfig.read_text()), cluster.folder / "plan.kubeconfig"
    config["users"][0]["user"] = {"token": cluster.token("gpufleet", "gpufleet-plan")}
    file.write_text(yaml.safe_dump(config))
    return file


def render(cluster, kubeconfig, folder, inventory, *options):
    connection = yaml.safe_dump({"gpu_cluster_connection": {"kubeconfig": str(kubeconfig)}}, default_flow_style=True)
    options = ("-e", f"render_dir={folder}", "-e", connection.strip(), *options)
    return run_playbook("gpufleet.openshift.render", inventory, *options, cluster=cluster, report=True)


def drafted(cluster, folder, **calls):
    """Calls these modules on a draft, as the playbook does. The tree's result, with their warnings in `said`."""
    with tempfile.TemporaryDirectory() as place:
        Path(place, "draft").write_text("{}")
        where, before = {"cluster": cluster, "env": {DRAFT_FILE_VARIABLE: f"{place}/draft"}}, cluster.writes()
        stages = [succeeds(run_module(name, arguments, check=True, **where)) for name, arguments in calls.items()]
        result = run_module("_gitops_tree", {"path": str(folder), "cluster": "ocp4.example.com"}, **where)
    assert [entry for entry in cluster.writes()[len(before) :] if "Manager=gpufleet" in entry["requestURI"]] == []
    return result | {"said": json.dumps([stage.get("warnings") for stage in stages])}


def succeeded(run):
    assert run.returncode == 0, getattr(run, "output", None) or run.stderr
    return run


def files_in(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def assert_same(before, folder):
    old, new = ("".join(text for _name, text in sorted(files.items())) for files in (before, files_in(folder)))
    assert before == files_in(folder), "\n".join(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm=""))


def oc(cluster, *words, stdin=None):
    own = ["--kubeconfig", cluster.kubeconfig, "--cache-dir", cluster.folder / "oc-cache"]
    command = [paths.kubernetes_bin("1.34") / "oc", *words, *own]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)


def built(cluster, folder):
    return list(yaml.safe_load_all(succeeded(oc(cluster, "kustomize", folder)).stdout))


def approve_install_plans(cluster):
    for plan in cluster.api.list("InstallPlan"):
        if not plan["spec"].get("approved"):
            cluster.api.patch({**plan, "kind": "InstallPlan"}, {"spec": {"approved": True}})


def _apply_until_known(cluster, *words, stdin=None):
    """As a person would: the operators' kinds exist only once their InstallPlans are approved and done."""

    def is_applied():
        done = oc(cluster, "apply", "--validate=strict", *words, stdin=stdin)
        assert not done.returncode or "no matches for kind" in done.stderr, done.stderr
        approve_install_plans(cluster)
        return not done.returncode

    wait_until(is_applied, "oc apply", 180)


def apply(cluster, folder):
    _apply_until_known(cluster, "-k", folder)


def wave_of(item):
    return int(item["metadata"]["annotations"][WAVE])


def as_list(items):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": list(items)})


def tracked(cluster, folder):
    """The tree's objects with Argo CD's annotation, in the order of their waves."""
    items = sorted(built(cluster, folder), key=wave_of)
    for item in items:
        metadata, group = item["metadata"], item["apiVersion"].rpartition("/")[0]
        place = f"{metadata.get('namespace', 'openshift-gitops')}/{metadata['name']}"
        metadata["annotations"][TRACKING] = f"gpus:{group}/{item['kind']}:{place}"
    return items


def sync(cluster, folder):
    """What Argo CD does by default: a client-side apply of each wave, under its manager's name."""
    items = tracked(cluster, folder)
    for _number, own in itertools.groupby(items, wave_of):
        _apply_until_known(cluster, "--field-manager=argocd-controller", "-f", "-", stdin=as_list(own))
    return items
