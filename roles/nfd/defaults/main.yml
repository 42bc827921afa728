---
nfd_verify_only: false
nfd_namespace: openshift-nfd
nfd_source: ""
nfd_channel: ""
nfd_version: ""
nfd_approval: Automatic
nfd_repair_crds: true
nfd_backup_dir: ""
nfd_install_timeout: 900
nfd_spec: {}
nfd_label_timeout: 600
