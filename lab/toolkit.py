"""Which GPUs a container finds in /dev, by the rules of NVIDIA's device plugin and container toolkit.

The toolkit takes the first of these that names a device: CDI annotations, volume mounts if it accepts them, and the
variable if the container has CAP_SYS_ADMIN or it accepts it from any.
"""

from __future__ import annotations

import posixpath
from collections.abc import Mapping

from lab.api import Object

VARIABLE, MOUNT_ROOT = "NVIDIA_VISIBLE_DEVICES", "/var/run/nvidia-container-devices/"
ACCEPT_VARIABLE = "ACCEPT_NVIDIA_VISIBLE_DEVICES_ENVVAR_WHEN_UNPRIVILEGED"
ACCEPT_MOUNTS = "ACCEPT_NVIDIA_VISIBLE_DEVICES_AS_VOLUME_MOUNTS"
STRATEGY, CDI_ENABLED, AS_DEFAULT = "DEVICE_LIST_STRATEGY", "CDI_ENABLED", "NVIDIA_RUNTIME_SET_AS_DEFAULT"
MODE, PREFIXES = "NVIDIA_CONTAINER_RUNTIME_MODE", "NVIDIA_CONTAINER_RUNTIME_MODES_CDI_ANNOTATION_PREFIXES"
NRI_ENABLED, NRI_KEY = "ENABLE_NRI_PLUGIN", "nvidia.cdi.k8s.io"


def env_of(container: Object) -> dict[str, str]:
    return {entry["name"]: entry.get("value", "") for entry in container.get("env", [])}


def operand_env(section: str, policy: Object, enabled: bool, is_modern: bool = True) -> list[Object]:
    """What the operator sets, and over that the policy's own. `is_modern`: it is 25.10 or later."""
    cdi = policy["spec"].get("cdi", {})
    if not enabled:
        toolkit, strategy = {}, "envvar"
    elif is_modern:
        toolkit, strategy = {CDI_ENABLED: "true", AS_DEFAULT: "false", MODE: "cdi"}, "cdi-annotations,cdi-cri"
        toolkit |= {NRI_ENABLED: "true"} if cdi.get("nriPluginEnabled") else {}
    else:
        toolkit, strategy = {CDI_ENABLED: "true", PREFIXES: f"{NRI_KEY}/"}, "envvar,cdi-annotations"
        toolkit |= {MODE: "cdi"} if cdi.get("default") else {}
    own = {"toolkit": toolkit, "devicePlugin": {STRATEGY: strategy}}[section]
    return [{"name": name, "value": value} for name, value in (own | env_of(policy["spec"][section])).items()]


def _named(devices: list[str], cards: int) -> set[int]:
    """A name without a kind is one of NVIDIA's. A card's index stands for its UUID too."""
    names = [name for kind, _, name in (each.rpartition("=") for each in devices) if not kind or "nvidia.com/" in kind]
    return set(range(cards)) if "all" in names else {int(name) for name in names if name.isdecimal()}


def _by_nri(pod: Object, container: Object) -> list[str]:
    annotations = pod["metadata"].get("annotations", {})
    keys = (f"{NRI_KEY}/container.{container['name']}", f"{NRI_KEY}/pod", NRI_KEY)
    value = next((annotations[key] for key in keys if key in annotations), "")
    return [] if "management.nvidia.com/gpu" in value else value.split(",")


def _mounted(pod: Object, container: Object) -> list[str]:
    nulls = [v["name"] for v in pod["spec"].get("volumes", []) if v.get("hostPath", {}).get("path") == "/dev/null"]
    paths = [posixpath.normpath(m["mountPath"]) for m in container.get("volumeMounts", []) if m["name"] in nulls]
    return [path.removeprefix(MOUNT_ROOT) for path in paths if path.startswith(MOUNT_ROOT)]


def visible_gpus(
    pod: Object, container: Object, cards: int, toolkit: Mapping[str, str], plugin: Mapping[str, str]
) -> set[int]:
    """`toolkit` and `plugin` are the variables of those operands on the pod's node."""
    security = container.get("securityContext", {})
    if security.get("privileged"):
        return set(range(cards))
    limits = container.get("resources", {}).get("limits", {})
    count = sum(int(units) for name, units in limits.items() if name.startswith("nvidia.com/"))
    given, strategies = [str(card) for card in range(min(count, cards))], plugin[STRATEGY].split(",")

    # The image's variables come first, then the device plugin's, and the pod's own last.
    env = {VARIABLE: "all"} if "cuda" in container["image"] else {}
    if given:
        by_strategy = {"envvar": ",".join(given), "volume-mounts": MOUNT_ROOT}
        env[VARIABLE] = next((by_strategy[name] for name in by_strategy if name in strategies), "void")
    env |= env_of(container)
    by_cdi = given if CDI_ENABLED in toolkit and {"cdi-annotations", "cdi-cri"} & set(strategies) else []
    if NRI_ENABLED in toolkit:
        return _named([*by_cdi, *_by_nri(pod, container)], cards)
    if toolkit.get(AS_DEFAULT) == "false" and pod["spec"].get("runtimeClassName") != "nvidia":
        return _named(by_cdi, cards)

    annotations = pod["metadata"].get("annotations", {}) if CDI_ENABLED in toolkit else {}
    prefix = toolkit.get(PREFIXES, "cdi.k8s.io/")
    annotated = [name for key, value in annotations.items() if key.startswith(prefix) for name in value.split(",")]
    mounted = [*(given if "volume-mounts" in strategies else []), *_mounted(pod, container)]
    if PREFIXES in toolkit and toolkit.get(MODE) == "cdi":
        # The toolkits of those operators take only mounts under cdi/ in this mode.
        mounted = []
    obeyed = toolkit.get(ACCEPT_VARIABLE) != "false" or "SYS_ADMIN" in security.get("capabilities", {}).get("add", [])
    listed = env.get(VARIABLE, "").split(",")
    by_variable = listed if obeyed and "void" not in listed else []
    return _named([*by_cdi, *annotated] or (toolkit.get(ACCEPT_MOUNTS) == "true" and mounted) or by_variable, cards)
