"""How the NVIDIA container toolkit hands out GPUs under a ClusterPolicy, and the settings that make it ask first.

The rules are those of the toolkit's `internal/config/image` and the operator's `object_controls.go`.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..kube.kinds import Object
from ..kube.objects import dig

VARIABLE = "NVIDIA_VISIBLE_DEVICES"
NO_DEVICES = ("", "void", "none")
MOUNT_ROOT = "/var/run/nvidia-container-devices"
CDI_PREFIX, NRI_PREFIX = "cdi.k8s.io/", "nvidia.cdi.k8s.io/"


class Setting(NamedTuple):
    """A section of the ClusterPolicy, and a name in its `env`."""

    section: str
    name: str

    @property
    def id(self) -> str:
        return f"{self.section}/{self.name}"

    def entry(self, value: str) -> Object:
        return {"name": self.name, "value": value}


ACCEPT_VARIABLE = Setting("toolkit", "ACCEPT_NVIDIA_VISIBLE_DEVICES_ENVVAR_WHEN_UNPRIVILEGED")
ACCEPT_MOUNTS = Setting("toolkit", "ACCEPT_NVIDIA_VISIBLE_DEVICES_AS_VOLUME_MOUNTS")
AS_DEFAULT = Setting("toolkit", "NVIDIA_RUNTIME_SET_AS_DEFAULT")
STRATEGY = Setting("devicePlugin", "DEVICE_LIST_STRATEGY")
CDI_STRATEGIES = frozenset({"cdi-annotations", "cdi-cri"})
WITHOUT_CDI = ((ACCEPT_MOUNTS, "true"), (STRATEGY, "volume-mounts"), (ACCEPT_VARIABLE, "false"))

_GO_TRUE, _GO_FALSE = ("1", "t", "T", "TRUE", "true", "True"), ("0", "f", "F", "FALSE", "false", "False")


def last_entry(env: Iterable[Object] | None, name: str) -> Object | None:
    """Of entries with one name, the last counts."""
    return next((entry for entry in reversed(list(env or ())) if entry.get("name") == name), None)


def entry_of(spec: Object, setting: Setting) -> Object | None:
    return last_entry(dig(spec, setting.section, "env"), setting.name)


def _value(spec: Object, setting: Setting) -> str:
    return str((entry_of(spec, setting) or {}).get("value") or "")


def own_runtime_class(policy: Object | None) -> str:
    return str(dig(policy, "spec", "operator", "runtimeClass") or "nvidia")


@dataclass(frozen=True)
class Runtime:
    """`managed`: a ClusterPolicy installs the toolkit, so its settings are the toolkit's."""

    managed: bool
    cdi: bool
    nri: bool
    is_default: bool
    runtime_classes: frozenset[str]
    accepts_variable: bool
    accepts_mounts: bool
    strategies: frozenset[str]

    @classmethod
    def read(cls, policy: Object | None, cdi_by_default: bool) -> Runtime:
        spec = dig(policy, "spec", default={})
        managed = policy is not None and dig(spec, "toolkit", "enabled", default=True)
        cdi = policy is not None and dig(spec, "cdi", "enabled", default=cdi_by_default)
        # Before CDI was the default, it only added to the old way: the plugin kept the variable and the hook stayed.
        cdi_alone = cdi and cdi_by_default
        usual_strategy = "cdi-annotations,cdi-cri" if cdi_alone else "envvar"
        return cls(
            managed=managed,
            cdi=cdi_alone,
            nri=cdi and dig(spec, "cdi", "nriPluginEnabled", default=False),
            is_default=not cdi_alone or _value(spec, AS_DEFAULT) in _GO_TRUE,
            runtime_classes=frozenset({own_runtime_class(policy), "nvidia", "nvidia-cdi", "nvidia-legacy"}),
            accepts_variable=not managed or _value(spec, ACCEPT_VARIABLE) not in _GO_FALSE,
            accepts_mounts=managed and _value(spec, ACCEPT_MOUNTS) in _GO_TRUE,
            strategies=frozenset(part.strip() for part in (_value(spec, STRATEGY) or usual_strategy).split(",")),
        )

    def handles(self, pod_spec: Object) -> bool:
        """Whether the toolkit looks at this pod's containers at all."""
        return self.is_default or pod_spec.get("runtimeClassName") in self.runtime_classes

    @property
    def hands_over_by_cdi(self) -> bool:
        return self.cdi and bool(self.strategies & CDI_STRATEGIES)

    @property
    def serves_requests(self) -> bool:
        """Whether a container that requested a GPU gets it."""
        if self.hands_over_by_cdi:
            return True
        by_mount = "volume-mounts" in self.strategies and self.accepts_mounts
        return self.is_default and (by_mount or ("envvar" in self.strategies and self.accepts_variable))

    @property
    def is_guarded(self) -> bool:
        return not self.accepts_variable and self.serves_requests

    def unguarded(self) -> Runtime:
        """As it was, at worst, for containers that started before the guard."""
        return replace(self, accepts_variable=True, strategies=self.strategies if self.cdi else frozenset({"envvar"}))

    def problems(self) -> list[str]:
        if not self.managed:
            return ["No ClusterPolicy installs the container toolkit, so its settings are unknown."]
        problems = []
        if self.accepts_variable:
            who = "any pod" if self.is_default else "a pod with the runtime class nvidia"
            problems.append(f"The toolkit obeys {VARIABLE} in {who}: toolkit.env lacks {ACCEPT_VARIABLE.name}=false.")
        if not self.serves_requests:
            mode, mounts = "on" if self.cdi else "off", "accepts" if self.accepts_mounts else "ignores"
            problems.append(
                f"Pods that request a GPU get none: CDI is {mode}, the device plugin's {STRATEGY.name} is "
                f"{','.join(sorted(self.strategies))}, and the toolkit {mounts} volume mounts."
            )
        return problems

    def guard_steps(self) -> list[tuple[Setting, str | None]]:
        """In an order in which a pod that requests a GPU gets one at every moment. None takes a setting out."""
        if not self.cdi:
            return list(WITHOUT_CDI)
        keeps_strategy = self.strategies <= CDI_STRATEGIES
        return [*([] if keeps_strategy else [(STRATEGY, None)]), (ACCEPT_MOUNTS, None), (ACCEPT_VARIABLE, "false")]
