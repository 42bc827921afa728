---
- name: The operator is installed
  gpufleet.openshift.olm_operator:
    package: nfd
    namespace: "{{ nfd_namespace }}"
    source: "{{ nfd_source }}"
    channel: "{{ nfd_channel }}"
    version: "{{ nfd_version }}"
    allow_upgrade: false
    approval: "{{ nfd_approval }}"
    repair_crds: "{{ nfd_repair_crds }}"
    backup_dir: "{{ nfd_backup_dir }}"
    wait_timeout: "{{ nfd_install_timeout }}"
  register: __nfd_install
  changed_when: __nfd_install is changed and not __nfd_looking

- name: Its settings and rules show the cards
  gpufleet.openshift.__nfd_config:
    example: "{{ __nfd_install.examples.NodeFeatureDiscovery | default({}) }}"
    namespace: "{{ __nfd_install.namespace }}"
    spec: "{{ nfd_spec }}"
    left_out_nodes: "{{ __nfd_settings.left_out }}"
    vendors: "{{ ['nvidia', 'amd'] if __nfd_unknown else __nfd_nodes | map(attribute='vendor') | unique }}"
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
  register: __nfd_config
  changed_when: __nfd_config is changed and not __nfd_looking
