---
argument_specs:
  main:
    short_description: Installs Node Feature Discovery and waits until it labels the new nodes' cards.
    description: See the README of the role nfd.
    options:
      nfd_verify_only:
        description:
          - The labels are managed elsewhere. Install nothing, and only wait for them.
          - "Scope: cluster."
        type: bool
        default: false
      nfd_namespace:
        description:
          - The namespace for a new install. An existing one is found wherever it is.
          - "Scope: cluster."
        type: str
        default: openshift-nfd
      nfd_source:
        description:
          - The CatalogSource, such as a mirror's. Found by the package unless given.
          - "Scope: cluster."
        type: str
        default: ""
      nfd_channel:
        description:
          - The channel for a new install. The package's default unless given.
          - "Scope: cluster."
        type: str
        default: ""
      nfd_version:
        description:
          - Install this version of the operator and stay on it. Another installed version is an error.
          - "Scope: cluster."
        type: str
        default: ""
      nfd_approval:
        description:
          - How upgrades of a new install are approved, Automatic or Manual.
          - "Scope: cluster."
        type: str
        default: Automatic
      nfd_repair_crds:
        description:
          - Back up and clear a leftover CRD that blocks the install. Objects are never deleted.
          - "Scope: cluster."
        type: bool
        default: true
      nfd_backup_dir:
        description:
          - A folder on the controller for a second copy of that backup.
          - "Scope: cluster."
        type: str
        default: ""
      nfd_install_timeout:
        description:
          - Seconds to wait for the operator.
          - "Scope: cluster."
        type: int
        default: 900
      nfd_spec:
        description:
          - Settings to merge into the NodeFeatureDiscovery's spec.
          - "Scope: cluster."
        type: dict
        default: {}
      nfd_label_timeout:
        description:
          - Seconds to wait for the labels.
          - "Scope: cluster."
        type: int
        default: 600
