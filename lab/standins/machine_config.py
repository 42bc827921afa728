"""The Machine Config Operator: its renderer, its node controller and each node's daemon.

It is as awkward as the real one. A pool says `Updated=True` for a while after a write, a change without effect never
sets `Updating`, a cordoned node stalls its pool without a word, and a blocked drain stays `Working`.

Faults: `render-held` (nothing is rendered), `status-held` (pools keep their old status), `reboot-held` (a rebooting
node stays away), `drain-hour-passed` (a blocked drain is an hour old). A config with `unrenderable` in its name fails
to render, for a reason that its author could not have foreseen.
"""

from __future__ import annotations

import contextlib
import uuid

from lab.api import Api, ApiFailure, Object, manifest, path_of
from lab.nodes import ready_condition
from lab.standins import rendering
from lab.standins.base import StandIn, View, condition, is_ready, labels_of, name_of

PREFIX = "machineconfiguration.openshift.io/"
REBOOTS, PENDING_BOOT = "lab/reboots", "lab/pending-boot"
WAITING_TAINT = {"key": "UpdateInProgress", "effect": "PreferNoSchedule"}
RENDER_SECONDS, STATUS_SECONDS, REBOOT_SECONDS, EVICTION_RETRY_SECONDS = 0.5, 0.3, 1.0, 0.3


def _note(node: Object, key: str) -> str:
    return str(node["metadata"].get("annotations", {}).get(PREFIX + key, ""))


def _notes(**values: str) -> Object:
    return {"annotations": {PREFIX + key: value for key, value in values.items()}}


def files_on(source: View | Api, node_name: str) -> dict[str, bytes]:
    """The files of the node's current config. A View must follow Node and MachineConfig."""
    node = source.get("Node", node_name)
    current = _note(node, "currentConfig") if node else ""
    config = source.get("MachineConfig", current) if current else None
    return rendering.contents(config["spec"]) if config else {}


def reboots(api: Api) -> dict[str, int]:
    """How often each node has rebooted."""
    return {name_of(n): int(n["metadata"].get("annotations", {}).get(REBOOTS, 0)) for n in api.list("Node")}


def _target(pool: Object) -> str:
    return str(pool["spec"].get("configuration", {}).get("name", ""))


def _is_done(node: Object) -> bool:
    return _note(node, "state") == "Done" and _note(node, "currentConfig") == _note(node, "desiredConfig")


def _is_healthy(node: Object) -> bool:
    states = {entry["type"]: entry["status"] for entry in node.get("status", {}).get("conditions", [])}
    is_troubled = any(states.get(kind, "False") != "False" for kind in ("DiskPressure", "NetworkUnavailable"))
    return is_ready(node) and not is_troubled and not node["spec"].get("unschedulable")


def _is_available(node: Object) -> bool:
    return _is_done(node) and _is_healthy(node)


def _max_unavailable(pool: Object, size: int) -> int:
    given = pool["spec"].get("maxUnavailable", 1)
    return max(1, size * int(given.rstrip("%")) // 100 if isinstance(given, str) else given)


def _update_order(node: Object) -> tuple[bool, str, str, str]:
    zone = labels_of(node).get("topology.kubernetes.io/zone")
    return zone is None, zone or "", node["metadata"]["creationTimestamp"], name_of(node)


def _pool_of(node: Object, pools: list[Object]) -> Object | None:
    matching = {
        name_of(pool): pool
        for pool in pools
        if any(pool["spec"].get("nodeSelector", {}).values())
        and rendering.selects(pool["spec"]["nodeSelector"], labels_of(node))
    }
    custom = [pool for name, pool in matching.items() if name not in ("master", "worker")]
    if len(custom) > 1 or labels_of(node).get("kubernetes.io/os") == "windows":
        return None
    return matching.get("master") or (custom[0] if custom else matching.get("worker"))


def _is_drained_away(pod: Object) -> bool:
    owners = [owner["kind"] for owner in pod["metadata"].get("ownerReferences", []) if owner.get("controller")]
    return owners != ["DaemonSet"] and "kubernetes.io/config.mirror" not in pod["metadata"].get("annotations", {})


class MachineConfigOperator(StandIn):
    kinds = ("Infrastructure", "MachineConfig", "MachineConfigPool", "Node", "Pod")

    def prepare(self) -> None:
        self._render_errors: dict[str, str] = {}
        self._draining: dict[str, set[str]] = {}
        self._attempts: dict[str, int] = {}
        self._pools: dict[str, Object | None] = {}  # by node
        for role in ("master", "worker"):
            for item in rendering.base_objects(role, self.settings.release):
                self.api.ensure(item)
        configs = self.api.list("MachineConfig")
        for pool in self.api.list("MachineConfigPool"):
            if not _target(pool):
                self._render(pool, configs)
        pools = self.api.list("MachineConfigPool")
        for node in self.api.list("Node"):
            self._adopt(node, pools)
        nodes = self.api.list("Node")
        for pool in pools:
            self._report(pool, [node for node in nodes if _pool_of(node, pools) is pool])

    def reconcile(self) -> None:
        pools, nodes, configs = (self.view.all(kind) for kind in ("MachineConfigPool", "Node", "MachineConfig"))
        for node in nodes:
            if self.has_changed(name_of(node), labels_of(node), pools):
                self._pools[name_of(node)] = _pool_of(node, pools)
        for pool in pools:
            selected = rendering.selected_by(pool, configs, self.settings.release)
            inputs = (pool["metadata"]["uid"], *(config["metadata"]["resourceVersion"] for config in selected))
            if "render-held" not in self.settings.faults and self.after(RENDER_SECONDS, (inputs, _target(pool))):
                self._render(pool, configs)
            members = [node for node in nodes if self._pools[name_of(node)] == pool]
            if _target(pool) and self.after(STATUS_SECONDS, (pool["metadata"]["uid"], pool["metadata"]["generation"])):
                self._assign(pool, members)
                if "status-held" not in self.settings.faults:
                    self._report(pool, members)
        for node in (node for node in nodes if not _is_done(node) or not _note(node, "currentConfig")):
            with self.tolerating_races():
                self._adopt(node, pools)
                if _note(node, "currentConfig") != _note(node, "desiredConfig") or _note(node, "state") == "Working":
                    # The daemon's steps must not be repeated on an outdated copy.
                    self._update(self.api.get("Node", name_of(node)) or node)

    def _render(self, pool: Object, configs: list[Object]) -> None:
        selected = rendering.selected_by(pool, configs, self.settings.release)
        try:
            if any("unrenderable" in name_of(c) for c in selected):
                raise rendering.RenderError("reconciliation failed between current and new rendered configs")
            spec = rendering.merge(selected, self.settings.release)
        except rendering.RenderError as error:
            self._render_errors[name_of(pool)] = f"Failed to render configuration for pool {name_of(pool)}: {error}"
            self._report_render_failure(pool)
            return
        self._render_errors.pop(name_of(pool), None)
        name = f"rendered-{name_of(pool)}-{rendering.digest(spec)}"
        if name != _target(pool) and self._have_changed(configs):
            return
        if not any(name_of(config) == name for config in configs):
            self.api.ensure(manifest("MachineConfig", name, spec=spec))
        source = [{"apiVersion": PREFIX + "v1", "kind": "MachineConfig", "name": name_of(c)} for c in selected]
        self.update(pool, {"spec": {"configuration": {"name": name, "source": source}}})

    def _have_changed(self, configs: list[Object]) -> bool:
        """A copy that lags would start a rollout that nobody asked for."""

        def versions(items: list[Object]) -> set[str]:
            return {item["metadata"]["resourceVersion"] for item in items if not name_of(item).startswith("rendered-")}

        return versions(configs) != versions(self.api.list("MachineConfig"))

    def _report_render_failure(self, pool: Object) -> None:
        if not _target(pool):
            failure = condition("RenderDegraded", True, message=self._render_errors[name_of(pool)])
            self.update_status(pool, {"conditions": [failure, condition("Degraded", True)]})

    def _adopt(self, node: Object, pools: list[Object]) -> None:
        """A machine boots with what the config server gave its role, whichever pool it joins afterwards."""
        role = "master" if "node-role.kubernetes.io/master" in labels_of(node) else "worker"
        pool = next((pool for pool in pools if name_of(pool) == role), None)
        if pool is None or _note(node, "currentConfig"):
            return
        status = pool.get("status", {})
        settled = status.get("configuration", {}).get("name")
        config = settled if settled and not status.get("updatedMachineCount") else _target(pool)
        self.update(node, {"metadata": _notes(currentConfig=config, desiredConfig=config, state="Done", reason="")})

    def _assign(self, pool: Object, members: list[Object]) -> None:
        if pool["spec"].get("paused"):
            return
        # From the server: a copy that lacks the last assignment would let one node too many start.
        behind = [node for node in members if _note(node, "desiredConfig") not in ("", _target(pool))]
        members = [self.api.get("Node", name_of(node)) or node for node in members] if behind else []
        room = _max_unavailable(pool, len(members)) - sum(not _is_available(node) for node in members)
        for node in sorted(members, key=_update_order):
            if _note(node, "desiredConfig") in ("", _target(pool)):
                continue
            taints = [taint for taint in node["spec"].get("taints", []) if taint["key"] != WAITING_TAINT["key"]]
            if room > 0 and _is_healthy(node):
                room -= 1
                self.update(node, {"metadata": _notes(desiredConfig=_target(pool)), "spec": {"taints": taints}})
            else:
                self.update(node, {"spec": {"taints": [*taints, WAITING_TAINT]}})

    def _report(self, pool: Object, members: list[Object]) -> None:
        updated = [node for node in members if _is_done(node) and _note(node, "currentConfig") == _target(pool)]
        degraded = [node for node in members if _note(node, "state") in ("Degraded", "Unreconcilable")]
        ready = sum(map(_is_available, updated))
        finished = ready == len(members)
        node_error = ", ".join(f'Node {name_of(n)} is reporting: "{_note(n, "reason")}"' for n in degraded)
        render_error = self._render_errors.get(name_of(pool), "")
        status = {
            "observedGeneration": pool["metadata"]["generation"],
            "machineCount": len(members),
            "updatedMachineCount": len(updated),
            "readyMachineCount": ready,
            "unavailableMachineCount": sum(not _is_available(node) for node in members),
            "degradedMachineCount": len(degraded),
            "conditions": [
                condition("RenderDegraded", bool(render_error), message=render_error),
                condition("NodeDegraded", bool(node_error), message=node_error),
                condition("Degraded", bool(render_error or node_error)),
                condition("Updated", finished),
                condition("Updating", not finished and not pool["spec"].get("paused")),
            ],
        }
        self.update_status(pool, status | ({"configuration": pool["spec"]["configuration"]} if finished else {}))

    def _update(self, node: Object) -> None:
        """One step of the node's daemon."""
        name, current, desired = name_of(node), _note(node, "currentConfig"), _note(node, "desiredConfig")
        old, new = (self.view.get("MachineConfig", config) for config in (current, desired))
        if _is_done(node) or new is None:
            return
        if PENDING_BOOT in node["metadata"]["annotations"]:
            self._reboot(node)
        elif not is_ready(node):
            return
        elif old is None:
            missing = f'machineconfig.machineconfiguration.openshift.io "{current}" not found'
            self.update(node, {"metadata": _notes(state="Degraded", reason=missing)})
        elif not rendering.needs_reboot(old["spec"], new["spec"]):
            self.update(node, {"metadata": _notes(currentConfig=desired, state="Done", reason="")})
        elif _note(node, "state") == "Done":
            self._draining.pop(name, None)
            request = self._drain_notes(desiredDrain=f"drain-{desired}")
            self.update(node, {"metadata": _notes(state="Working", **request), "spec": {"unschedulable": True}})
        elif self._is_single_node() or self._drain(node):
            notes = _notes(state="Working", reason="", **self._drain_notes(lastAppliedDrain=f"drain-{desired}"))
            notes["annotations"][PENDING_BOOT] = f"{desired} {uuid.uuid4()}"
            self.update(node, {"metadata": notes})

    def _drain_notes(self, **notes: str) -> dict[str, str]:
        return notes if self.settings.release.minor >= (4, 11) else {}

    def _is_single_node(self) -> bool:
        infrastructure = self.view.get("Infrastructure", "cluster") or {}
        return bool(infrastructure.get("status", {}).get("controlPlaneTopology") == "SingleReplica")

    def _drain(self, node: Object) -> bool:
        """Tries to evict the pods that were on the node when its drain began. True once they are gone."""
        name = name_of(node)
        attempt = self._attempts.get(name, 0)
        if not self.after(EVICTION_RETRY_SECONDS, ("eviction", name, attempt)):
            return False
        self._attempts[name] = attempt + 1
        pods = list(filter(_is_drained_away, self.api.list("Pod", fieldSelector=f"spec.nodeName={name}")))
        listed = self._draining.setdefault(name, {pod["metadata"]["uid"] for pod in pods})
        left = [pod for pod in pods if pod["metadata"]["uid"] in listed]
        version = "policy/v1" if self.settings.release.minor >= (4, 9) else "policy/v1beta1"
        for pod in left:
            identity = {key: pod["metadata"][key] for key in ("name", "namespace")}
            eviction = {"apiVersion": version, "kind": "Eviction", "metadata": identity}
            with contextlib.suppress(ApiFailure):
                self.api.request("POST", f"{path_of('Pod', *identity.values())}/eviction", eviction)
        if left and "drain-hour-passed" in self.settings.faults:
            reason = f"failed to drain node: {name} after 1 hour. Please see machine-config-controller logs"
            self.update(node, {"metadata": _notes(state="Degraded", reason=reason)})
        return not left

    def _reboot(self, node: Object) -> None:
        annotations = node["metadata"]["annotations"]
        config, boot_id = annotations[PENDING_BOOT].split()
        others = [entry for entry in node["status"]["conditions"] if entry["type"] != "Ready"]
        if node["status"]["nodeInfo"].get("bootID") == boot_id:
            request = f"uncordon-{config}"
            drain = self._drain_notes(desiredDrain=request, lastAppliedDrain=request)
            notes = _notes(currentConfig=config, state="Done", **drain)
            notes["annotations"] |= {REBOOTS: str(int(annotations.get(REBOOTS, 0)) + 1), PENDING_BOOT: None}
            self.update(node, {"metadata": notes, "spec": {"unschedulable": None}})
        elif self.after(REBOOT_SECONDS, boot_id) and "reboot-held" not in self.settings.faults:
            self.update_status(node, {"conditions": [*others, ready_condition(True)], "nodeInfo": {"bootID": boot_id}})
        else:
            self.update_status(node, {"conditions": [*others, ready_condition(False)]})
