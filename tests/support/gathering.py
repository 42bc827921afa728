"""Writes a case as `oc adm must-gather` and as a tar archive would hold it."""

import io
import tarfile
import time
from collections import defaultdict

import yaml

from benchmarks.diagnosis.cases import over_healthy
from tests.support.snapshots import NOW

IMAGE = "quay-io-openshift-release-dev-ocp-v4-0-art-dev-sha256-0a"


def must_gather(case, made=NOW):
    """Texts by path. Built-in kinds are in one list for each namespace, and each other object has a file."""
    files, lists = {}, defaultdict(list)
    for item in over_healthy(case["objects"]):
        group, kind = item["apiVersion"].rpartition("/")[0] or "core", item["kind"].lower()
        plural = f"{kind[:-1]}ies" if kind.endswith("y") else f"{kind}s"
        name, namespace = item["metadata"]["name"], item["metadata"].get("namespace")
        folder = f"{IMAGE}/namespaces/{namespace}" if namespace else f"{IMAGE}/cluster-scoped-resources"
        if kind == "daemonset":
            lists.setdefault(f"{folder}/core/pods.yaml", [])
        if namespace and group in ("core", "apps"):
            lists[f"{folder}/{group}/{plural}.yaml"].append(item)
        else:
            files[f"{folder}/{group}/{plural}/{name}.yaml"] = yaml.safe_dump(item)
        if kind == "pod":
            files[f"{folder}/pods/{name}/{name}.yaml"] = yaml.safe_dump(item)
    files |= {path: "---\n" + yaml.safe_dump({"items": items, "kind": "List"}) for path, items in lists.items()}
    for key, log in case["logs"].items():
        namespace, pod, container, *run = key.split("/")
        path = f"{IMAGE}/namespaces/{namespace}/pods/{pod}/{container}/{container}/logs/{''.join(run) or 'current'}.log"
        files[path] = "".join(f"2026-01-05T10:00:00.000000001Z {line}\n" for line in log.splitlines())
    return {**files, "timestamp": time.strftime("%Y-%m-%d %H:%M:%S.5 +0000 UTC m=+0.1\n", time.gmtime(made))}


def as_folder(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def as_archive(path, files, made=0):
    with tarfile.open(path, "w:gz") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(text.encode()), made
            tar.addfile(entry, io.BytesIO(text.encode()))
    return path
