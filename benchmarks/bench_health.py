"""The health check of 50 nodes beside that of one. Each has four cards, and each call of nvidia-smi takes a second."""

from __future__ import annotations

import statistics

from benchmarks.measuring import HERE, finish, playbook_seconds, within
from lab import containers, operands
from lab.openshift import OpenShift
from lab.sandbox import Sandbox

NODES, ROUNDS, MOST_TIMES_ONE = 50, 3, 2


def main() -> None:
    with Sandbox.temporary("bench") as sandbox:
        cluster = OpenShift(sandbox)
        cluster.install(nodes=False)
        operands.install_resources(cluster)
        names = [f"gpu-{number}" for number in range(NODES)]
        for number, name in enumerate(names):
            operands.add_gpu_node(cluster, name, f"192.0.2.{100 + number}", "L40S", 4)
            containers.plant(sandbox.folder, name, {0: ["slow"]})
        cluster.start_standins("machines")

        def check(count: int) -> float:
            inventory = sandbox.folder / "hosts.ini"
            inventory.write_text("\n".join(["[gpu_nodes]", *names[:count]]))
            return playbook_seconds(HERE / "playbooks/health.yml", inventory, cluster.kubeconfig)

        rounds = [(check(NODES), check(1)) for _ in range(ROUNDS)]
        many, one = map(statistics.median, zip(*rounds, strict=True))
        finish([within(f"gpu_health_info on {NODES} nodes, beside one", many, one, MOST_TIMES_ONE)])


if __name__ == "__main__":
    main()
