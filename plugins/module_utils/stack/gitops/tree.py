"""Writes the Kustomize tree of what the stages have put into a draft."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...addresses import host_name
from ...cluster.later_nodes.node_rules import skip_joining_nodes
from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.draft import DraftCluster
from ...kube.kinds import NODE
from ...kube.objects import name_of
from ...kube.overlays import with_base
from .folder import INDEX, plan_folder
from .manifests import Manifest, awaiting_operator, keep_rendered, left_steps, manifests_of
from .refusals import refuse_harm
from .secrets import named_secrets
from .yaml_text import yaml_text


def _needs(manifest: Manifest) -> list[str]:
    return [f"{name}, for {path} of {manifest}" for name, path in named_secrets(manifest.kind, manifest.item)]


def _bodies(manifests: Sequence[Manifest]) -> dict[str, str]:
    index = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}
    bodies = {own.file: yaml_text(with_base(own.item)) for own in manifests}
    needs = "".join(f"# Supply the {' '.join(need.split())}.\n" for own in manifests for need in _needs(own))
    return {**bodies, INDEX: needs + yaml_text({**index, "resources": list(bodies)})}


def write_tree(draft: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    if not isinstance(draft, DraftCluster):
        raise GpuFleetError("There is no draft to write. Use the playbook or the role render.")
    keep_rendered(draft)
    present = set(map(name_of, draft.items(NODE)))
    joining = sorted(set(map(host_name, params["nodes"])) - present)
    # The run that adds a node could not do this in rules that come from Git.
    skip_joining_nodes(draft, joining, check_mode)
    manifests = manifests_of(draft)
    refuse_harm(draft, manifests)
    plan = plan_folder(Path(params["path"]), params["cluster"], _bodies(manifests))
    if not check_mode:
        plan.apply()
    if kinds := sorted({entry.kind.name for entry in awaiting_operator(draft)}):
        plan.warnings.append(
            f"The tree has no {' or '.join(kinds)} yet, since only the installed GPU Operator names its drivers. "
            "Apply the tree, and render again once the operator runs."
        )
    additions = [f"add the node {name}: its DNS records, DHCP reservation, machine and CSRs" for name in joining]
    return {
        "changed": bool(plan.writes or plan.removals),
        "diff": plan.diff,
        "warnings": plan.warnings,
        "tree": {
            "path": params["path"],
            "files": [*(own.file for own in manifests), INDEX],
            "written": list(plan.writes),
            "removed": plan.removals,
            "left": [*additions, *left_steps(draft), *params["left"]],
            "secrets": [need for own in manifests for need in _needs(own)],
        },
    }
