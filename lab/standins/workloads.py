"""What the lab's containers do. Fault `cuda-fails`: vectoradd fails even on a working driver."""

from __future__ import annotations

from pathlib import Path

from lab.api import Object
from lab.standins.base import StandIn, is_ready, labels_of, name_of

VECTORADD_START = "[Vector addition of 50000 elements]\n(simulated GPU: this is the gpufleet lab, no CUDA code ran)\n"


def log_file(folder: Path, pod: Object) -> Path:
    return folder / "pod-logs" / str(pod["metadata"]["uid"])


def write_log(folder: Path, pod: Object, text: str) -> None:
    file = log_file(folder, pod)
    file.parent.mkdir(exist_ok=True)
    file.with_suffix(".new").write_text(text)
    file.with_suffix(".new").replace(file)


def driver_is_up(standin: StandIn, node: str) -> bool:
    return any(
        pod["spec"].get("nodeName") == node
        and labels_of(pod).get("app", "").startswith("nvidia-driver-daemonset")
        and is_ready(pod)
        for pod in standin.view.all("Pod")
    )


def _vectoradd(standin: StandIn, container: Object, node: Object) -> tuple[int, str]:
    limits = container.get("resources", {}).get("limits", {})
    if not any(name.startswith("nvidia.com/") and int(count) for name, count in limits.items()):
        cause = "no CUDA-capable device is detected"
    elif not driver_is_up(standin, name_of(node)):
        cause = "CUDA driver version is insufficient for CUDA runtime version"
    elif "cuda-fails" in standin.settings.faults:
        cause = "system not yet initialized"
    else:
        return 0, f"{VECTORADD_START}Test PASSED\nDone\n"
    return 1, f"{VECTORADD_START}Failed to allocate device vector A (error code {cause})!\n"


def run(standin: StandIn, pod: Object, node: Object) -> int | None:
    """Runs the pod's first container and returns its exit code, or None if it is one that keeps running."""
    container = pod["spec"]["containers"][0]
    if "vectoradd" not in container["image"]:
        return None
    exit_code, log = _vectoradd(standin, container, node)
    write_log(standin.folder, pod, log)
    return exit_code
