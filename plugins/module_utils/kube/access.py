"""Which of some RBAC roles' rights the present user lacks."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from .client import Cluster
from .kinds import Kind, Object

REVIEW = Kind("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", False)


def _rights(manifests: Iterable[Object]) -> Iterator[Object]:
    for manifest in manifests:
        namespace = manifest.get("metadata", {}).get("namespace", "")
        for rule in manifest.get("rules") or ():
            targets = itertools.product(rule.get("apiGroups", ()), rule.get("resources", ()))
            names = rule.get("resourceNames", [""])
            for (group, resource), verb, name in itertools.product(targets, rule["verbs"], names):
                plural, _, part = resource.partition("/")
                target = {"group": group, "resource": plural, "subresource": part}
                yield {**target, "verb": verb, "name": name, "namespace": namespace}


def is_allowed(cluster: Cluster, right: Object) -> bool:
    # A review is never stored. As a dry run, an audit log shows that too.
    review = REVIEW.new("", spec={"resourceAttributes": right})
    return bool(cluster.create(REVIEW, review, dry_run=True)["status"]["allowed"])


def missing_rights(cluster: Cluster, manifests: Iterable[Object]) -> list[str]:
    if is_allowed(cluster, {"verb": "*", "group": "*", "resource": "*"}):
        return []
    rights = list(_rights(manifests))
    with ThreadPoolExecutor(8) as threads:
        answers = threads.map(is_allowed, itertools.repeat(cluster), rights)
        lacking = [right for right, allowed in zip(rights, answers) if not allowed]
    verbs: dict[str, list[str]] = {}
    for right in lacking:
        what = ".".join(filter(None, (right["resource"], right["group"]))) + f"/{right['subresource']}".rstrip("/")
        where = f" in {right['namespace']}" if right["namespace"] else ""
        verbs.setdefault(f"{what} {right['name']}".strip() + where, []).append(right["verb"])
    return [f"{', '.join(dict.fromkeys(own))} {what}" for what, own in verbs.items()]
