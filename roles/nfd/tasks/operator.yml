---
- name: Install the NFD operator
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

- name: Configure NFD to label the cards
  gpufleet.openshift._nfd_config:
    example: "{{ __nfd_install.examples.NodeFeatureDiscovery | default({}) }}"
    namespace: "{{ __nfd_install.namespace }}"
    spec: "{{ nfd_spec }}"
    left_out_nodes: "{{ gpufleet_stage.left_out }}"
    vendors: "{{ gpufleet_stage.vendors }}"
    tenancy:
      mode: "{{ gpu_tenancy_mode | default('') }}"
      state: "{{ gpu_tenancy_state | default('') }}"
      taint: "{{ true if gpu_tenancy_taint | default('') in ['', none] else gpu_tenancy_taint }}"
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
