---
- name: The operator is installed
  gpufleet.openshift.olm_operator:
    package: gpu-operator-certified
    namespace: "{{ nvidia_operator_namespace }}"
    source: "{{ nvidia_operator_source }}"
    channel: "{{ nvidia_operator_channel }}"
    version: "{{ nvidia_operator_version }}"
    approval: "{{ nvidia_operator_approval }}"
    repair_crds: "{{ nvidia_operator_repair_crds }}"
    backup_dir: "{{ nvidia_operator_backup_dir }}"
    wait_timeout: "{{ nvidia_operator_install_timeout }}"
  register: __nvidia_operator_install
  changed_when: __nvidia_operator_install is changed and not __nvidia_operator_looking

- name: The ClusterPolicy exists, with the wanted settings
  gpufleet.openshift.operator_config:
    crd: clusterpolicies.nvidia.com
    example: "{{ __nvidia_operator_install.examples.ClusterPolicy | default({}) }}"
    namespace: "{{ __nvidia_operator_install.namespace }}"
    spec: "{{ nvidia_operator_cluster_policy }}"
  register: __nvidia_operator_config
  changed_when: __nvidia_operator_config is changed and not __nvidia_operator_looking
