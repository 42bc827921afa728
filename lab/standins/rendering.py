"""How the Machine Config stand-in merges a pool's MachineConfigs into one."""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
from urllib.parse import unquote_to_bytes

from lab.api import Object, manifest
from lab.releases import Release
from lab.standins.base import labels_of, name_of

ROLE = "machineconfiguration.openshift.io/role"
SPECS = ["2.2.0", "3.0.0", "3.1.0", "3.2.0", "3.3.0", "3.4.0", "3.5.0"]
WITHOUT_REBOOT = {"/var/lib/kubelet/config.json", "/etc/containers/policy.json", "/etc/containers/registries.conf"}


class RenderError(Exception):
    pass


def selects(selector: Object, labels: dict[str, str]) -> bool:
    def holds(rule: Object) -> bool:
        found = labels.get(rule["key"]) in rule["values"] if rule.get("values") else rule["key"] in labels
        return found == (rule["operator"] in ("In", "Exists"))

    exact = selector.get("matchLabels", {}).items() <= labels.items()
    return exact and all(map(holds, selector.get("matchExpressions", [])))


def selected_by(pool: Object, configs: list[Object], release: Release) -> list[Object]:
    """In the order of merging."""

    def order(config: Object) -> tuple[bool, str]:
        return release.minor >= (4, 15) and labels_of(config).get(ROLE) != "worker", name_of(config)

    selector = pool["spec"].get("machineConfigSelector")
    return sorted((config for config in configs if selector and selects(selector, labels_of(config))), key=order)


def _files(spec: Object) -> list[Object]:
    return list((spec.get("config") or {}).get("storage", {}).get("files", []))


def _over(earlier: Object, later: Object, release: Release) -> Object:
    """Ignition merges field by field. Before 4.11 a plain file even inherits the compression of the one it replaces."""
    inherited = {k: v for k, v in earlier.get("contents", {}).items() if k != "compression" or release.minor < (4, 11)}
    return {**earlier, **later, "contents": inherited | later.get("contents", {})}


def merge(configs: list[Object], release: Release) -> Object:
    files: dict[str, Object] = {}
    for config in configs:
        ignition = config["spec"].get("config")
        version = ignition.get("ignition", {}).get("version") if ignition else release.ignition_spec
        if version not in SPECS[: SPECS.index(release.ignition_spec) + 1]:
            raise RenderError(f"parsing Ignition config of {name_of(config)} failed: unknown version {version!r}")
        for file in _files(config["spec"]):
            if not file.get("path", "").startswith("/"):
                raise RenderError(f"parsing Ignition config of {name_of(config)} failed: path not absolute")
            kept = {key: value for key, value in file.items() if key != "filesystem"}
            files[file["path"]] = {**_over(files.get(file["path"], {}), kept, release), "overwrite": True}
    return {
        "config": {"ignition": {"version": release.ignition_spec}, "storage": {"files": list(files.values())}},
        "kernelArguments": [word for config in configs for word in config["spec"].get("kernelArguments") or []],
    }


def contents(spec: Object) -> dict[str, bytes]:
    def decoded(source: Object) -> bytes:
        header, _, text = source.get("source", "").partition(",")
        data = base64.b64decode(text) if header.endswith(";base64") else unquote_to_bytes(text)
        return gzip.decompress(data) if source.get("compression") == "gzip" else data

    return {file["path"]: decoded(file.get("contents", {})) for file in _files(spec)}


def digest(spec: Object) -> str:
    by_path = sorted(_files(spec), key=lambda file: file["path"])
    return hashlib.sha256(json.dumps([by_path, spec["kernelArguments"]], sort_keys=True).encode()).hexdigest()[:32]


def needs_reboot(old: Object, new: Object) -> bool:
    """Like the daemon, it compares the files' entries, so the same bytes in another encoding are a change."""
    before, after = ({file["path"]: file for file in _files(spec)} for spec in (old, new))
    changed = {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
    return bool(changed - WITHOUT_REBOOT) or (old.get("kernelArguments") or []) != (new.get("kernelArguments") or [])


def file_config(name: str, role: str, path: str, content: bytes, spec: str = "3.2.0") -> Object:
    source = f"data:text/plain;charset=utf-8;base64,{base64.b64encode(content).decode()}"
    file = {"path": path, "mode": 0o644, "contents": {"source": source}}
    file |= {"filesystem": "root"} if spec.startswith("2.") else {"overwrite": True}
    ignition = {"ignition": {"version": spec}, "storage": {"files": [file]}}
    return manifest("MachineConfig", name, metadata={"labels": {ROLE: role}}, spec={"config": ignition})


def base_objects(role: str, release: Release) -> list[Object]:
    """The pool and the configs that an installation has for that role."""
    selectors = {
        "machineConfigSelector": {"matchLabels": {ROLE: role}},
        "nodeSelector": {"matchLabels": {f"node-role.kubernetes.io/{role}": ""}},
    }
    return [
        file_config(f"00-{role}", role, "/etc/kubernetes/role", role.encode(), release.ignition_spec),
        file_config(
            f"01-{role}-kubelet", role, "/etc/kubernetes/kubelet.conf", b"maxPods: 250\n", release.ignition_spec
        ),
        manifest("MachineConfigPool", role, spec={**selectors, "paused": False}),
    ]
