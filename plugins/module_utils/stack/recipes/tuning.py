"""The MachineConfigs that give nodes their recipes' kernel arguments and sysctls."""

from __future__ import annotations

from collections.abc import Mapping

from ...errors import GpuFleetError
from ...kube.kinds import Object
from .resolve import Resolved


def tuning_configs(pools: Mapping[str, Mapping[str, Resolved]]) -> list[Object]:
    """For each pool, from its nodes' recipes: what machine_config_rollout takes."""
    rollouts = []
    for pool, recipes in pools.items():
        (first, resolved), *others = recipes.items()
        for name, other in others:
            if other.tuning != resolved.tuning:
                files = (each.source_of("tuning") or "no recipe" for each in (resolved, other))
                raise GpuFleetError(
                    f"{first} and {name} would share the pool {pool}, but their tuning differs: {' and '.join(files)}. "
                    "Give one another recipes_pool."
                )
        if any(resolved.tuning.values()):
            lines = "".join(f"{key} = {value}\n" for key, value in sorted(resolved.tuning["sysctls"].items()))
            written = [{"path": "/etc/sysctl.d/90-gpufleet.conf", "content": lines}] if lines else []
            config = {
                "name": f"99-{pool}-tuning",
                "kernel_arguments": resolved.tuning["kernel_arguments"],
                "files": written,
            }
            rollouts.append({"pool": pool, "nodes": list(recipes), "configs": [config]})
    return rollouts
