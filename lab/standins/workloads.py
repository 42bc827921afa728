"""What the lab's containers do. Fault `cuda-fails`: vectoradd fails even on a working driver.

As in the real one, a toolkit pod that replaces another is Ready before it has put its hook back. Fault
`toolkit-ignores-mounts`: the toolkit is one that takes no devices from volume mounts. A test under load does not end
while one of its cards has the condition `load-hangs`.
"""

from __future__ import annotations

import time
from datetime import datetime
from pathlib import Path

from lab import claims, load_container, toolkit
from lab.api import Object
from lab.containers import cards_of
from lab.files import write_whole
from lab.hardware import gpus_among
from lab.nodes import devices_of
from lab.nvidia_smi import Card
from lab.standins.base import StandIn, is_ready, labels_of, name_of

SIMULATED = "(simulated GPU: this is the gpufleet lab, and no GPU code ran)\n"
VECTORADD_START = f"[Vector addition of 50000 elements]\n{SIMULATED}"
TOOLKIT_APP, PLUGIN_APP = "nvidia-container-toolkit-daemonset", "nvidia-device-plugin-daemonset"
DRIVER_VERSION = "lab/driver-version"
TOOLKIT_SLEEP_SECONDS = 5
# A file in the lab's folder. Without it a test makes the ResourceSlices itself, and no claim needs a plugin's pod.
PLUGINS_ARE_RUN = "dra-plugins"


def log_file(folder: Path, pod: Object) -> Path:
    return folder / "pod-logs" / str(pod["metadata"]["uid"])


def write_log(folder: Path, pod: Object, text: str) -> None:
    write_whole(log_file(folder, pod), text)


def running_driver(standin: StandIn, node: str) -> Object | None:
    """The NVIDIA driver's pod, if it is up."""
    own = filter(is_ready, standin.view.pods_on(node))
    return next((pod for pod in own if DRIVER_VERSION in pod["metadata"].get("annotations", {})), None)


def awaits_claims(standin: StandIn, pod: Object) -> bool:
    """The kubelet starts no container until each claim is reserved for the pod, and its driver has prepared it."""
    if not (pod["spec"].get("resourceClaims") and (standin.folder / PLUGINS_ARE_RUN).exists()):
        return False
    ready = filter(is_ready, standin.view.pods_on(pod["spec"]["nodeName"]))
    plugins = {own["metadata"].get("annotations", {}).get(claims.PLUGIN_OF) for own in ready}
    given = claims.allocations(standin.api, pod).values()
    return not all(devices and all(own["driver"] in plugins for own in devices) for devices in given)


def lacks_its_hook(pod: Object) -> bool:
    labels = labels_of(pod)
    if labels.get("app") != TOOLKIT_APP or toolkit.CDI_ENABLED in toolkit.env_of(pod["spec"]["containers"][0]):
        return False
    age = time.time() - datetime.fromisoformat(pod["metadata"]["creationTimestamp"]).timestamp()
    return labels.get("pod-template-generation", "1") != "1" and age < TOOLKIT_SLEEP_SECONDS


def _is_the_nodes_first(standin: StandIn, pod: Object) -> bool:
    """On a new node the device plugin waits for the toolkit's validation, so no GPU pod comes before the hook."""
    revision = f"{pod['metadata']['ownerReferences'][0]['name']}-{labels_of(pod)['controller-revision-hash']}"
    paths = (
        f"/apis/apps/v1/namespaces/{pod['metadata']['namespace']}/controllerrevisions/{revision}",
        f"/api/v1/nodes/{pod['spec']['nodeName']}",
    )
    revised, joined = (standin.api.request("GET", path)["metadata"]["creationTimestamp"] for path in paths)
    return bool(revised < joined)


def _operand_env(standin: StandIn, node: str, app: str) -> dict[str, str] | None:
    ready = filter(is_ready, standin.view.pods_on(node))
    own = (pod for pod in ready if not lacks_its_hook(pod) or _is_the_nodes_first(standin, pod))
    return next((toolkit.env_of(pod["spec"]["containers"][0]) for pod in own if labels_of(pod).get("app") == app), None)


def _visible_gpus(standin: StandIn, pod: Object, node: str) -> set[int]:
    cards = [card for card in gpus_among(devices_of(standin.folder, node)) if card.vendor == "nvidia"]
    if claimed := claims.injected(standin.api, pod, pod["spec"]["containers"][0], claims.NVIDIA):
        return claimed
    runtime, plugin = (_operand_env(standin, node, app) for app in (TOOLKIT_APP, PLUGIN_APP))
    if runtime is None or plugin is None:
        return set()
    if "toolkit-ignores-mounts" in standin.settings.faults:
        runtime.pop(toolkit.ACCEPT_MOUNTS, None)
    return toolkit.visible_gpus(pod, pod["spec"]["containers"][0], len(cards), runtime, plugin)


def _was_given(container: Object, domain: str) -> bool:
    limits = container.get("resources", {}).get("limits", {})
    return any(name.startswith(domain) and int(count) for name, count in limits.items())


def _rocminfo(standin: StandIn, pod: Object, container: Object) -> tuple[int, str]:
    if not (_was_given(container, "amd.com/") or claims.injected(standin.api, pod, container, claims.AMD)):
        return 1, "Unable to open /dev/kfd read-write: No such file or directory\n"
    return 0, f"ROCk module is loaded\n{SIMULATED}Agent 2\n  Name: gfx942\n*** Done ***\n"


def _vectoradd(standin: StandIn, pod: Object, node: Object) -> tuple[int, str]:
    if not _visible_gpus(standin, pod, name_of(node)):
        cause = "no CUDA-capable device is detected"
    elif not running_driver(standin, name_of(node)):
        cause = "CUDA driver version is insufficient for CUDA runtime version"
    elif "cuda-fails" in standin.settings.faults:
        cause = "system not yet initialized"
    else:
        return 0, f"{VECTORADD_START}Test PASSED\nDone\n"
    return 1, f"{VECTORADD_START}Failed to allocate device vector A (error code {cause})!\n"


def whole_gpus(pod: Object) -> int:
    limits = [own.get("resources", {}).get("limits", {}) for own in pod["spec"]["containers"]]
    return sum(int(count) for own in limits for name, count in own.items() if ".com/gpu" in name)


def _allocated_cards(standin: StandIn, pod: Object, node: str) -> list[Card]:
    """The other pods have the first cards. With every share of a shared node, it has all."""
    cards = [card for card in cards_of(standin.folder, node) if card.is_listed and "mig" not in card.conditions]
    if pod["spec"].get("resourceClaims"):
        container = pod["spec"]["containers"][0]
        given = {n for own in (claims.NVIDIA, claims.AMD) for n in claims.injected(standin.api, pod, container, own)}
        return [card for n, card in enumerate(cards) if n in given]
    others = [own for own in standin.view.pods_on(node) if name_of(own) != name_of(pod)]
    if any(labels_of(own).get("app") == TOOLKIT_APP for own in others) and not _visible_gpus(standin, pod, node):
        return []
    taken = sum(whole_gpus(own) for own in others if own["status"]["phase"] not in ("Succeeded", "Failed"))
    return cards[taken : taken + whole_gpus(pod)]


def run(standin: StandIn, pod: Object, node: Object) -> int | None:
    """Runs the pod's first container and returns its exit code, or None if it is one that keeps running."""
    container = pod["spec"]["containers"][0]
    if container.get("command") == ["ls", "/dev"]:
        gpus = [f"nvidia{card}" for card in sorted(_visible_gpus(standin, pod, name_of(node)))]
        exit_code, log = 0, "\n".join(["null", *gpus, *(["nvidiactl"] if gpus else []), "zero", ""])
    elif "vectoradd" in container["image"] or container.get("command") == ["vectorAdd"]:
        exit_code, log = _vectoradd(standin, pod, node)
    elif container.get("command") == ["rocminfo"]:
        exit_code, log = _rocminfo(standin, pod, container)
    elif load_container.tool_in(container["image"]) and "command" in container:
        cards = _allocated_cards(standin, pod, name_of(node))
        if any("load-hangs" in card.conditions for card in cards):
            return None
        exit_code, log = load_container.run(container["image"], container["command"], cards)
    else:
        return None
    write_log(standin.folder, pod, log)
    return exit_code
