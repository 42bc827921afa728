---
- name: The operator is installed
  gpufleet.openshift.olm_operator:
    package: nfd
    namespace: "{{ nfd_namespace }}"
    source: "{{ nfd_source }}"
    channel: "{{ nfd_channel }}"
    version: "{{ nfd_version }}"
    approval: "{{ nfd_approval }}"
    repair_crds: "{{ nfd_repair_crds }}"
    backup_dir: "{{ nfd_backup_dir }}"
    wait_timeout: "{{ nfd_install_timeout }}"
  register: __nfd_install
  changed_when: __nfd_install is changed and not __nfd_looking

- name: The NodeFeatureDiscovery exists, with the wanted settings
  gpufleet.openshift.operator_config:
    crd: nodefeaturediscoveries.nfd.openshift.io
    example: "{{ __nfd_install.examples.NodeFeatureDiscovery | default({}) }}"
    namespace: "{{ __nfd_install.namespace }}"
    spec: "{{ nfd_spec }}"
  register: __nfd_config
  changed_when: __nfd_config is changed and not __nfd_looking
