---
- name: Kernel Module Management is installed
  gpufleet.openshift.olm_operator:
    package: kernel-module-management
    namespace: "{{ amd_operator_kmm_namespace }}"
    source: "{{ amd_operator_kmm_source }}"
    repair_crds: "{{ amd_operator_repair_crds }}"
    backup_dir: "{{ amd_operator_backup_dir }}"
    wait_timeout: "{{ amd_operator_install_timeout }}"
  register: __amd_operator_kmm
  changed_when: __amd_operator_kmm is changed and not __amd_operator_looking

- name: The operator is installed
  gpufleet.openshift.olm_operator:
    package: amd-gpu-operator
    namespace: "{{ amd_operator_namespace }}"
    source: "{{ amd_operator_source }}"
    channel: "{{ amd_operator_channel }}"
    version: "{{ amd_operator_version }}"
    allow_upgrade: false
    approval: "{{ amd_operator_approval }}"
    repair_crds: "{{ amd_operator_repair_crds }}"
    backup_dir: "{{ amd_operator_backup_dir }}"
    wait_timeout: "{{ amd_operator_install_timeout }}"
  register: __amd_operator_install
  changed_when: __amd_operator_install is changed and not __amd_operator_looking

- name: The DeviceConfig is planned
  gpufleet.openshift.__amd_config: &config
    example: "{{ __amd_operator_install.examples.DeviceConfig | default({}) }}"
    namespace: "{{ __amd_operator_install.namespace }}"
    spec: "{{ recipes_result.amd.spec | default(amd_operator_device_config) }}"
    driver_version: "{{ amd_operator_driver_version }}"
    restart_drivers: "{{ __amd_operator_settings.consent.amd_operator_restart_drivers }}"
    left_out_nodes: "{{ __amd_operator_settings.left_out }}"
    drain_check: "{{ amd_operator_drain_check }}"
    tenancy:
      mode: "{{ gpu_tenancy_mode | default('') }}"
      state: "{{ gpu_tenancy_state | default('') }}"
      taint: "{{ true if gpu_tenancy_taint | default('') in ['', none] else gpu_tenancy_taint }}"
  register: __amd_operator_plan
  check_mode: true
  diff: false
  changed_when: false

- name: Refuse to reboot nodes that could offer no GPU afterwards
  ansible.builtin.fail:
    msg: "{{ __amd_operator_plan.plugin_problem }}"
  when: __amd_operator_plan.plugin_problem is truthy

# Before the DeviceConfig, so that no GPU is offered by a node that is about to reboot.
- name: The AMD nodes, and no others, leave the kernel's own driver alone
  gpufleet.openshift.machine_config_rollout:
    configs:
      - name: "99-{{ amd_operator_pool }}-amdgpu-blacklist"
        files:
          # Not blacklist-amdgpu.conf, which some releases of the operator delete.
          - path: /etc/modprobe.d/amdgpu-blacklist.conf
            content: "blacklist amdgpu\n"
    gpu_pool: "{{ amd_operator_pool }}"
    nodes: "{{ __amd_operator_nodes | map(attribute='name') }}"
    move_existing_nodes: "{{ __amd_operator_settings.consent.amd_operator_move_existing_nodes }}"
    consent_name: amd_operator_move_existing_nodes
    spare_other_nodes: true
    left_out_nodes: "{{ __amd_operator_settings.left_out }}"
  register: __amd_operator_blacklist
  changed_when: __amd_operator_blacklist is changed and not __amd_operator_looking
  when: __amd_operator_plan.needs_blacklist

- name: The DeviceConfig has the wanted settings
  gpufleet.openshift.__amd_config: *config
  register: __amd_operator_config
  changed_when: __amd_operator_config is changed and not __amd_operator_looking
  when: __amd_operator_plan.written | length > 0
