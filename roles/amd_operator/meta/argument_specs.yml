---
argument_specs:
  main:
    short_description: Installs the AMD GPU Operator and waits until the new nodes' GPUs are allocatable.
    description: See the README of the role amd_operator.
    options:
      amd_operator_namespace:
        description:
          - The namespace for a new install. An existing one is found wherever it is.
          - "Scope: cluster."
        type: str
        default: openshift-amd-gpu
      amd_operator_source:
        description:
          - The CatalogSource, such as a mirror's. Found by the package unless given.
          - "Scope: cluster."
        type: str
        default: ""
      amd_operator_channel:
        description:
          - The channel for a new install. The package's default unless given.
          - "Scope: cluster."
        type: str
        default: ""
      amd_operator_version:
        description:
          - Install this version of the operator and stay on it. Another installed version is an error; upgrade.yml moves it.
          - "Scope: cluster."
        type: str
        default: ""
      amd_operator_approval:
        description:
          - How upgrades of a new install are approved, Automatic or Manual.
          - "Scope: cluster."
        type: str
        default: Manual
      amd_operator_repair_crds:
        description:
          - Back up and clear a leftover CRD that blocks the install. Objects are never deleted.
          - "Scope: cluster."
        type: bool
        default: true
      amd_operator_backup_dir:
        description:
          - A folder on the controller for a second copy of that backup.
          - "Scope: cluster."
        type: str
        default: ""
      amd_operator_install_timeout:
        description:
          - Seconds to wait for the operator.
          - "Scope: cluster."
        type: int
        default: 900
      amd_operator_kmm_namespace:
        description:
          - The namespace for a new install of Kernel Module Management.
          - "Scope: cluster."
        type: str
        default: openshift-kmm
      amd_operator_kmm_source:
        description:
          - Its CatalogSource. Found by the package unless given.
          - "Scope: cluster."
        type: str
        default: ""
      amd_operator_allocation:
        description:
          - How a new cluster hands out GPUs, C(dra) or C(device-plugin). Unless given, as it does already, or else the latter.
          - "Scope: cluster."
        type: str
        default: ""
      amd_operator_driver_version:
        description:
          - The driver's version. For a new DeviceConfig, that of the operator's example unless given.
          - "Scope: cluster."
        type: str
        default: ""
      amd_operator_device_config:
        description:
          - Settings to merge into the DeviceConfig's spec.
          - "Scope: cluster."
        type: dict
        default: {}
      amd_operator_restart_drivers:
        description:
          - Consent to change working nodes' drivers, which ends their GPU pods. A new version also reboots them.
          - "Scope: node."
        type: bool
        default: false
      amd_operator_drain_check:
        description:
          - Refuse a new driver version while a disruption budget protects a pod that it would end.
          - "Scope: cluster."
        type: bool
        default: true
      amd_operator_pool:
        description:
          - The MachineConfigPool of the AMD nodes. It is created if need be.
          - "Scope: cluster."
        type: str
        default: amd
      amd_operator_move_existing_nodes:
        description:
          - Consent to reboot a node that offers GPUs already, to move it into that pool.
          - "Scope: node."
        type: bool
        default: false
      amd_operator_gpu_timeout:
        description:
          - Seconds to wait for the GPUs, whose driver is built first.
          - "Scope: cluster."
        type: int
        default: 2400
