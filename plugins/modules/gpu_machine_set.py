#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_machine_set
short_description: Manage GPU MachineSets on AWS, Azure and GCP
version_added: 0.2.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes
description:
  - Derives each set from a worker MachineSet, which it never writes to, and changes only what a GPU needs.
  - Waits for the Machines and their Nodes. A quota, capacity or zone error ends a set's wait at once, with the cloud's
    message. The next call replaces the Machines that never started.
  - For a range it makes the MachineAutoscaler, and the ClusterAutoscaler if there is none and no other set would begin
    to scale. It never lowers the replicas that the autoscaler chose.
  - A set with a range gets one node, which is kept from the autoscaler until M(gpufleet.openshift.gpu_smoke_test) has
    passed on it. The next call notes that on the set and lets go of the node.
  - Before a set shrinks or goes, its drains are forecast as M(gpufleet.openshift.drain_info) does. Idle nodes go first.
  - A set that this module did not make, or that Argo CD, ACM or Cluster API owns, is only observed. One that is not in
    O(sets) is left alone.
  - A set's failure does not fail the task or stop the others. Look at RV(sets[].ok).
options:
  sets:
    description: The sets.
    type: list
    elements: dict
    required: true
    suboptions:
      name:
        description: The MachineSet is named C(CLUSTER-gpu-NAME). One that exists can also be given by its full name.
        type: str
        required: true
      instance_type:
        description: Such as V(g4dn.xlarge), V(Standard_NC4as_T4_v3) or V(g2-standard-4).
        type: str
      zone:
        description: Such as V(us-east-1b), or V(2) on Azure. Unless given, a new set is in the zone of a worker set.
        type: raw
      replicas:
        description: The number of nodes. With neither this nor a range, a new set gets 1 and any other keeps its size.
        type: raw
      min_replicas: {description: "The fewest nodes that the autoscaler keeps, 0 unless given.", type: raw}
      max_replicas: {description: The most nodes that the autoscaler makes., type: raw}
      accelerator:
        description: For GCP's N1 types, the cards to attach, as C(type) and C(count). The count is 1 unless given.
        type: raw
      state: {description: V(present) or V(absent)., type: str, default: present}
  discard_data:
    description:
      - Consent to remove a node that has claimed local PersistentVolumes, pods that nothing recreates, or C(emptyDir)
        data on disk outside the platform's namespaces.
      - V(true), V(false) or the names of the Nodes for which it holds.
    type: raw
    default: false
  expect_taint:
    description:
      - Whether the nodes get the tenancy guard's taint. Then one is autoscaled only for a pod that tolerates it.
      - Unless given, a set stays as it is, and a new one expects none.
    type: bool
  prove:
    description: Whether a range gets a node for its smoke test. Turn it off if no test follows. It needs O(wait).
    type: bool
    default: true
  proofs_only:
    description: Only note passed smoke tests on the sets and let go of their nodes. Make and wait for nothing.
    type: bool
    default: false
  wait:
    description: Whether to wait for the nodes.
    type: bool
    default: true
  wait_timeout:
    description: Seconds to wait.
    type: float
    default: 1800
"""

EXAMPLES = r"""
- name: Keep two L40S nodes, and up to four T4 nodes on demand
  gpufleet.openshift.gpu_machine_set:
    sets:
      - {name: l40s, instance_type: g6e.2xlarge, replicas: 2}
      - {name: t4, instance_type: g4dn.xlarge, zone: us-east-1b, min_replicas: 0, max_replicas: 4}
  register: result
  failed_when: result is failed or result.sets | rejectattr('ok') | list | length > 0
"""

RETURN = r"""
sets:
  description: One result for each of O(sets), in that order.
  returned: success
  type: list
  elements: dict
  contains:
    name: {description: The set's name in O(sets)., type: str}
    machine_set: {description: The name of the MachineSet., type: str}
    state: {description: V(present) or V(absent) as asked for., type: str}
    ok: {description: Whether it is as asked for., type: bool}
    refused: {description: Whether it was left untouched because of a problem that was foreseen., type: bool}
    reason: {description: "Why it is not or, if it is, what else there is to know.", type: str}
    nodes: {description: The names of its Ready Nodes., type: list, elements: str}
    leaving: {description: "The Nodes that this call removes or, in check mode, would.", type: list, elements: str}
    changes: {description: "What was done or, in check mode, would be.", type: list, elements: str}
    vendor: {description: "V(nvidia) or V(amd), going by the instance type. Null if unknown.", type: str}
    model: {description: "The model of its GPUs, likewise.", type: str}
    gpu_count: {description: "The number of GPUs in each node, likewise.", type: int}
    autoscaled: {description: Whether the autoscaler sizes it., type: bool}
    awaits_proof: {description: Whether the smoke test has yet to pass on a node of this instance type., type: bool}
    after_proof: {description: The changes that follow once that test has passed., type: list, elements: str}
    missing: {description: The number of nodes that would be added., returned: in check mode, type: int}
"""

from ..module_utils.consent import CONSENT_OPTION
from ..module_utils.kube.module import ClusterModule
from ..module_utils.machines.machine_sets.operation import gpu_machine_set
from ..module_utils.machines.machine_sets.request import SETS_OPTION
from ..module_utils.stack.proof.smoke_test import PROOF_ANNOTATION


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(
        {
            "sets": SETS_OPTION,
            "discard_data": CONSENT_OPTION,
            "expect_taint": {"type": "bool"},
            "prove": {"type": "bool", "default": True},
            "proofs_only": {"type": "bool", "default": False},
            "wait": {"type": "bool", "default": True},
            "wait_timeout": {"type": "float", "default": 1800},
        }
    )
    module.run_on_cluster(lambda cluster: gpu_machine_set(cluster, module.params, module.check_mode, PROOF_ANNOTATION))


if __name__ == "__main__":
    main()
