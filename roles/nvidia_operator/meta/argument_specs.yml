---
argument_specs:
  main:
    short_description: Installs the NVIDIA GPU Operator and waits until the new nodes' GPUs are allocatable.
    description: See the README of the role nvidia_operator.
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
        description: Install this version of the operator and stay on it. Another installed version is an error.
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
        description: Settings to merge into the ClusterPolicy's spec.
        type: dict
        default: {}
      nvidia_operator_driver_version:
        description: Pin the driver to this version or digest. Unless given, it follows the operator's version.
        type: str
        default: ""
      nvidia_operator_driver_repository:
        description: Where the pinned driver's image is, if not at NVIDIA.
        type: str
        default: ""
      nvidia_operator_driver_image:
        description: The name of that image, if not driver.
        type: str
        default: ""
      nvidia_operator_kernel_module_type:
        description: auto, open or proprietary.
        type: str
        default: ""
      nvidia_operator_driver_classes:
        description: Other drivers for certain cards, each with name, models, version, and optionally repository,
          image and kernel_module_type.
        type: list
        default: []
      nvidia_operator_restart_drivers:
        description: Consent to restart working nodes' drivers, which ends their GPU pods.
        type: bool
        default: false
      nvidia_operator_drain_check:
        description: Refuse an upgrade that a disruption budget would stop.
        type: bool
        default: true
      nvidia_operator_gpu_timeout:
        description: Seconds to wait for the GPUs. Building the driver alone may take 21 minutes.
        type: int
        default: 1800
