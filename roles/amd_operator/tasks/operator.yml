---
- name: Install Kernel Module Management
  gpufleet.openshift.olm_operator:
    package: kernel-module-management
    namespace: "{{ amd_operator_kmm_namespace }}"
    source: "{{ amd_operator_kmm_source }}"
    repair_crds: "{{ amd_operator_repair_crds }}"
    backup_dir: "{{ amd_operator_backup_dir }}"
    wait_timeout: "{{ amd_operator_install_timeout }}"

- name: Install the AMD GPU Operator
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

- name: Plan the DeviceConfig
  gpufleet.openshift._amd_config: &config
    allocation: "{{ amd_operator_allocation }}"
    operator_version: "{{ __amd_operator_install.version }}"
    example: "{{ __amd_operator_install.examples.DeviceConfig | default({}) }}"
    namespace: "{{ __amd_operator_install.namespace }}"
    nodes: "{{ gpufleet_stage.names }}"
    spec: "{{ recipes_result.amd.spec | default(amd_operator_device_config) }}"
    driver_version: "{{ amd_operator_driver_version }}"
    restart_drivers: "{{ gpufleet_stage.consent.amd_operator_restart_drivers }}"
    left_out_nodes: "{{ gpufleet_stage.left_out }}"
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
  gpufleet.openshift._settle: {reason: "{{ __amd_operator_plan.plugin_problem }}"}
  when: __amd_operator_plan.plugin_problem is truthy

# Before the DeviceConfig, so that no GPU is offered by a node that is about to reboot.
- name: Blacklist the kernel's own driver on the AMD nodes
  gpufleet.openshift.machine_config_rollout:
    configs:
      - name: "99-{{ amd_operator_pool }}-amdgpu-blacklist"
        files:
          # Not blacklist-amdgpu.conf, which some releases of the operator delete.
          - path: /etc/modprobe.d/amdgpu-blacklist.conf
            content: "blacklist amdgpu\n"
    gpu_pool: "{{ amd_operator_pool }}"
    nodes: "{{ gpufleet_stage.names }}"
    move_existing_nodes: "{{ gpufleet_stage.consent.amd_operator_move_existing_nodes }}"
    consent_name: amd_operator_move_existing_nodes
    spare_other_nodes: true
    later_nodes: true
    left_out_nodes: "{{ gpufleet_stage.left_out }}"
  when: __amd_operator_plan.needs_blacklist

- name: Configure the DeviceConfig
  gpufleet.openshift._amd_config: *config
  when: __amd_operator_plan.written | length > 0
