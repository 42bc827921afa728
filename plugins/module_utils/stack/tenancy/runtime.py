"""How the NVIDIA container toolkit hands out GPUs under a ClusterPolicy, and the settings that make it ask first.

The rules are those of the toolkit's `internal/config/image` and the operator's `object_controls.go`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...kube.kinds import Object
from ...kube.merging import DELETE
from ...kube.objects import dig

VARIABLE = "NVIDIA_VISIBLE_DEVICES"
NO_DEVICES = ("", "void", "none")
MOUNT_ROOT = "/var/run/nvidia-container-devices"
CDI_PREFIX, NRI_KEY = "cdi.k8s.io/", "nvidia.cdi.k8s.io"
NRI_PREFIX = f"{NRI_KEY}/"
# The toolkit takes a name without a vendor for one of NVIDIA's. These patterns serve Python and CEL alike.
_DEVICE = "[A-Za-z0-9_.-]+/[A-Za-z0-9_.-]+=[A-Za-z0-9_.:-]+"
QUALIFIED_DEVICES, GPU_VENDORS = f"{_DEVICE}(,{_DEVICE})*", "(nvidia|amd)[.]com/"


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
# Each value that the guard writes under some CDI mode.
GUARD_VALUES = {
    ACCEPT_MOUNTS: ("true",),
    STRATEGY: ("volume-mounts", "volume-mounts,cdi-annotations"),
    ACCEPT_VARIABLE: ("false",),
}
# The entry that a setting is to have, or None to take it out.
EnvStep = tuple[Setting, "Object | None"]

_GO_TRUE, _GO_FALSE = ("1", "t", "T", "TRUE", "true", "True"), ("0", "f", "F", "FALSE", "false", "False")


def last_entry(env: Iterable[Object] | None, name: str) -> Object | None:
    """Of entries with one name, the last counts."""
    return next((entry for entry in reversed(list(env or ())) if entry.get("name") == name), None)


def entry_of(spec: Object, setting: Setting) -> Object | None:
    return last_entry(dig(spec, setting.section, "env"), setting.name)


def env_settings(steps: Iterable[EnvStep]) -> Object:
    """The steps as settings to merge into the ClusterPolicy's spec."""
    settings: Object = {}
    for setting, entry in steps:
        settings.setdefault(setting.section, {"env": []})["env"].append(entry or {"name": setting.name, **DELETE})
    return settings


def _value(spec: Object, setting: Setting) -> str:
    return str((entry_of(spec, setting) or {}).get("value") or "")


def can_name_gpus(key: str, value: str) -> bool:
    """Whether a pod's annotation asks for devices that are not plainly another vendor's."""
    is_for_devices = key == NRI_KEY or key.startswith((CDI_PREFIX, NRI_PREFIX))
    return is_for_devices and (not re.fullmatch(QUALIFIED_DEVICES, value) or bool(re.search(GPU_VENDORS, value)))


def own_runtime_class(policy: Object | None) -> str:
    return str(dig(policy, "spec", "operator", "runtimeClass") or "nvidia")


@dataclass(frozen=True)
class Runtime:
    """`managed`: a ClusterPolicy installs the toolkit, so its settings are the toolkit's.

    `cdi`: a request is served by CDI alone. `reads_annotations` also holds where CDI only adds to the old way.
    """

    managed: bool
    cdi: bool
    reads_annotations: bool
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
        # Before CDI was the default, the plugin kept the variable and NVIDIA's runtime ran every pod.
        modern = cdi and cdi_by_default
        usual_strategy = "cdi-annotations,cdi-cri" if modern else "envvar,cdi-annotations" if cdi else "envvar"
        return cls(
            managed=managed,
            # With `cdi.default` that runtime takes no plain device from a volume mount.
            cdi=modern or (cdi and dig(spec, "cdi", "default", default=False)),
            reads_annotations=cdi,
            nri=cdi and dig(spec, "cdi", "nriPluginEnabled", default=False),
            is_default=not modern or _value(spec, AS_DEFAULT) in _GO_TRUE,
            runtime_classes=frozenset({own_runtime_class(policy), "nvidia", "nvidia-cdi", "nvidia-legacy"}),
            accepts_variable=not managed or _value(spec, ACCEPT_VARIABLE) not in _GO_FALSE,
            accepts_mounts=managed and _value(spec, ACCEPT_MOUNTS) in _GO_TRUE,
            strategies=frozenset(part.strip() for part in (_value(spec, STRATEGY) or usual_strategy).split(",")),
        )

    @classmethod
    def of_gpu_cluster(cls) -> Runtime:
        """A GPUCluster installs no toolkit. CRI-O adds the devices of a container's claims, and obeys no variable."""
        refusing = {"spec": env_settings([(ACCEPT_VARIABLE, ACCEPT_VARIABLE.entry("false"))])}
        return replace(cls.read(refusing, cdi_by_default=True), reads_annotations=False)

    def handles(self, pod_spec: Object) -> bool:
        """Whether the toolkit processes this pod's containers at all."""
        # With NRI the toolkit adds no runtime to CRI-O.
        return not self.nri and (self.is_default or pod_spec.get("runtimeClassName") in self.runtime_classes)

    @property
    def hands_over_by_cdi(self) -> bool:
        return self.cdi and bool(self.strategies & CDI_STRATEGIES)

    @property
    def hands_over_by_mount(self) -> bool:
        return "volume-mounts" in self.strategies and self.accepts_mounts and not self.cdi

    @property
    def obeys_variable(self) -> bool:
        return self.accepts_variable and not self.nri

    @property
    def serves_requests(self) -> bool:
        """Whether a container that requested a GPU gets it."""
        if self.hands_over_by_cdi:
            return True
        by_variable = "envvar" in self.strategies and self.obeys_variable
        return self.is_default and (self.hands_over_by_mount or by_variable)

    @property
    def is_guarded(self) -> bool:
        return not self.obeys_variable and self.serves_requests

    def unguarded(self) -> Runtime:
        """The worst-case settings for containers that started before the guard."""
        return replace(self, accepts_variable=True, strategies=self.strategies if self.cdi else frozenset({"envvar"}))

    def problems(self) -> list[str]:
        if not self.managed:
            return ["No ClusterPolicy installs the container toolkit, so its settings are unknown."]
        problems = []
        if self.obeys_variable:
            who = "any pod" if self.is_default else "a pod with the runtime class nvidia"
            problems.append(f"The toolkit obeys {VARIABLE} in {who}: toolkit.env lacks {ACCEPT_VARIABLE.name}=false.")
        if not self.serves_requests:
            mode, mounts = "on" if self.cdi else "off", "accepts" if self.accepts_mounts else "ignores"
            problems.append(
                f"Pods that request a GPU get none: CDI is {mode}, the device plugin's {STRATEGY.name} is "
                f"{','.join(sorted(self.strategies))}, and the toolkit {mounts} volume mounts."
            )
        return problems

    def guard_steps(self, spec: Object) -> list[EnvStep]:
        """Ordered so that GPU requests work after every step. An existing entry with the same effect is kept."""

        def step(setting: Setting, is_right: bool, value: str | None) -> EnvStep:
            return setting, entry_of(spec, setting) if is_right else setting.entry(value) if value else None

        refusal = step(ACCEPT_VARIABLE, not self.accepts_variable, "false")
        if self.cdi:
            by_cdi = self.hands_over_by_cdi and "volume-mounts" not in self.strategies
            return [step(STRATEGY, by_cdi, None), step(ACCEPT_MOUNTS, not self.accepts_mounts, None), refusal]
        # Pods of the runtime class nvidia-cdi get their GPUs by annotation.
        strategy = GUARD_VALUES[STRATEGY][self.reads_annotations]
        by_mount = self.strategies >= set(strategy.split(","))
        return [step(ACCEPT_MOUNTS, self.accepts_mounts, "true"), step(STRATEGY, by_mount, strategy), refusal]
