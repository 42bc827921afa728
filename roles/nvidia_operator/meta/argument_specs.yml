---
argument_specs:
  main:
    short_description: Installs the NVIDIA GPU Operator and waits until the new nodes' GPUs are allocatable.
    options:
      nvidia_operator_namespace:
        description: The namespace for a new install. An existing one is found wherever it is.
        type: str
        default: nvidia-gpu-operator
      nvidia_operator_source:
        description: The CatalogSource, such as a mirror's. Found by the package unless given.
        type: str
        default: ""
      nvidia_operator_channel:
        description: The channel for a new install. The package's default unless given.
        type: str
        default: ""
      nvidia_operator_version:
        description: Install this version of the operator and stay on it.
        type: str
        default: ""
      nvidia_operator_approval:
        description: How upgrades of a new install are approved, Automatic or Manual.
        type: str
        default: Manual
      nvidia_operator_repair_crds:
        description: Back up and clear a leftover CRD that blocks the install. Objects are never deleted.
        type: bool
        default: true
      nvidia_operator_backup_dir:
        description: A folder on the controller for a second copy of that backup.
        type: str
        default: ""
      nvidia_operator_install_timeout:
        description: Seconds to wait for the operator.
        type: int
        default: 900
      nvidia_operator_cluster_policy:
        description: Settings to merge into the ClusterPolicy's spec. A change may restart drivers on all GPU nodes.
        type: dict
        default: {}
      nvidia_operator_gpu_timeout:
        description: Seconds to wait for the GPUs. Building the driver alone may take 21 minutes.
        type: int
        default: 1800
