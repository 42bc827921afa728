from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  spec:
    description:
      - Settings to merge into the resource's C(spec). Maps merge deeply and V(null) removes a key. C(env) lists merge
        by name and tolerations by key and effect; other lists are replaced.
      - A key that the CRD does not know is an error.
    type: dict
    default: {}
  left_out_nodes:
    description: Nodes that the run is not about. A change of settings that their GPUs depend on is refused.
    type: list
    elements: str
    default: []
notes:
  - The oldest resource of the kind is adopted, whatever its name and namespace.
  - An object that Argo CD or ACM owns is not written to. If it differs, the task fails and gives the patch.
  - Check mode works before the CRD exists.
"""

    NVIDIA_DRIVER = r"""
options:
  nodes:
    description: The inventory's nodes. They need not exist yet.
    type: list
    elements: dict
    default: []
    suboptions:
      name:
        description: The name of the Node.
        type: str
        required: true
      model:
        description: Its cards' model, for as long as its labels do not tell.
        type: str
  driver:
    description: The driver for all cards that are in no class. What is not given stays as it is.
    type: dict
    default: {}
    suboptions:
      version:
        description: A version such as V(580.126.20), or an image digest.
        type: str
      repository:
        description: Where the image is. With a version, the present one or else V(nvcr.io/nvidia).
        type: str
      image:
        description: The image's name. With a version, the present one or else V(driver).
        type: str
      kernel_module_type:
        description: V(auto), V(open) or V(proprietary).
        type: str
      max_branch:
        description:
          - Without a version, the last branch that the cards work with, such as V(580).
          - A new driver is then the operator's own newest within it. One that runs and is within it stays.
        type: str
  driver_classes:
    description:
      - Drivers for certain cards. Each class, and one for all other cards, becomes an NVIDIADriver that selects nodes
        by the label C(gpufleet.openshift/driver-class), which is set on every NVIDIA node, and by NFD on later ones.
    type: list
    elements: dict
    default: []
    suboptions:
      name:
        description: A name for the class.
        type: str
        required: true
      spec:
        description: Further settings of its NVIDIADriver, such as C(rdma) or C(gdrcopy).
        type: dict
        default: {}
      models:
        description: Its cards, such as V(V100).
        type: list
        elements: str
        required: true
      version:
        description: As in O(driver).
        type: str
      repository:
        description: As in O(driver).
        type: str
      image:
        description: As in O(driver).
        type: str
      kernel_module_type:
        description: As in O(driver).
        type: str
      max_branch:
        description: As in O(driver).
        type: str
  force_eviction:
    description:
      - Consent to evict a GPU pod that has an emptyDir, whose data is then lost, or that no controller recreates.
      - V(true), or the names of the Nodes that it holds for.
    type: raw
    default: false
  drain_check:
    description: Whether to forecast the evictions, and refuse unless all would succeed.
    type: bool
    default: true
  wait_timeout:
    description: Seconds to wait at most for each node's driver, and for each step of the operator.
    type: int
    default: 1800
  restart_drivers:
    description:
      - Consent to restart the drivers of working nodes, which ends their GPU pods.
      - V(true), or the names of the Nodes that it holds for.
    type: raw
    default: false
"""
