---
argument_specs:
  main:
    short_description: Installs the NVIDIA GPU Operator and waits until the new nodes' GPUs are allocatable.
    description: See the README of the role nvidia_operator.
    options:
      nvidia_operator_namespace:
        description:
          - The namespace for a new install. An existing one is found wherever it is.
          - "Scope: cluster."
        type: str
        default: nvidia-gpu-operator
      nvidia_operator_source:
        description:
          - The CatalogSource, such as a mirror's. Found by the package unless given.
          - "Scope: cluster."
        type: str
        default: ""
      nvidia_operator_channel:
        description:
          - The channel for a new install. The package's default unless given.
          - "Scope: cluster."
        type: str
        default: ""
      nvidia_operator_version:
        description:
          - Install this version of the operator and stay on it. Another installed version is an error.
          - "Scope: cluster."
        type: str
        default: ""
      nvidia_operator_approval:
        description:
          - How upgrades of a new install are approved, Automatic or Manual.
          - "Scope: cluster."
        type: str
        default: Manual
      nvidia_operator_repair_crds:
        description:
          - Back up and clear a leftover CRD that blocks the install. Objects are never deleted.
          - "Scope: cluster."
        type: bool
        default: true
      nvidia_operator_backup_dir:
        description:
          - A folder on the controller for a second copy of that backup.
          - "Scope: cluster."
        type: str
        default: ""
      nvidia_operator_install_timeout:
        description:
          - Seconds to wait for the operator.
          - "Scope: cluster."
        type: int
        default: 900
      nvidia_operator_allocation:
        description:
          - How a new cluster hands out GPUs, C(dra) or C(device-plugin). Unless given, as it does already, or else the latter.
          - "Scope: cluster."
        type: str
        default: ""
      nvidia_operator_cluster_policy:
        description:
          - Settings to merge into the ClusterPolicy's spec.
          - "Scope: cluster."
        type: dict
        default: {}
      nvidia_operator_gpu_cluster:
        description:
          - Under DRA, settings to merge into the GPUCluster's spec.
          - "Scope: cluster."
        type: dict
        default: {}
      nvidia_operator_driver_version:
        description:
          - Pin the driver to this version or digest. Unless given, it follows the operator's version.
          - "Scope: cluster."
        type: str
        default: ""
      nvidia_operator_driver_repository:
        description:
          - Where the pinned driver's image is, if not at NVIDIA.
          - "Scope: cluster."
        type: str
        default: ""
      nvidia_operator_driver_image:
        description:
          - The name of that image, if not driver.
          - "Scope: cluster."
        type: str
        default: ""
      nvidia_operator_kernel_module_type:
        description:
          - auto, open or proprietary.
          - "Scope: cluster."
        type: str
        default: ""
      nvidia_operator_driver_classes:
        description:
          - Other drivers for certain cards, each with name and models, and optionally version, max_branch,
            repository, image, kernel_module_type and spec.
          - "Scope: cluster."
        type: list
        default: []
      nvidia_operator_restart_drivers:
        description:
          - Consent to restart working nodes' drivers, which ends their GPU pods.
          - "Scope: node."
        type: bool
        default: false
      nvidia_operator_force_eviction:
        description:
          - Consent to evict a GPU pod that has an emptyDir or no controller when its node's driver restarts.
          - "Scope: node."
        type: bool
        default: false
      nvidia_operator_drain_check:
        description:
          - Refuse a driver change that a disruption budget would stop.
          - "Scope: cluster."
        type: bool
        default: true
      nvidia_operator_gpu_timeout:
        description:
          - Seconds to wait for the GPUs. Building the driver alone may take 21 minutes.
          - "Scope: cluster."
        type: int
        default: 1800
