---
# These modules print the token and the Ignition. no_log also hides their errors, so the last task shows those.
- name: Change the VM's disks
  ovirt.ovirt.ovirt_disk:
    auth: "{{ __passthrough_vm_ovirt_auth }}"
    id: "{{ item.id | default(omit) }}"
    vm_id: "{{ item.vm_id | default(omit) }}"
    name: "{{ item.name | default(omit) }}"
    description: "{{ item.description | default(omit) }}"
    size: "{{ item.size | default(omit) }}"
    state: "{{ item.state | default(omit) }}"
    poll_interval: 1
    timeout: 600
  loop: "{{ __passthrough_vm_calls.disk }}"
  register: __passthrough_vm_disk_calls
  no_log: true
  failed_when: false

- name: Change the VM's network card
  ovirt.ovirt.ovirt_nic:
    auth: "{{ __passthrough_vm_ovirt_auth }}"
    vm: "{{ item.vm }}"
    name: "{{ item.name }}"
    mac_address: "{{ item.mac_address }}"
  loop: "{{ __passthrough_vm_calls.nic }}"
  register: __passthrough_vm_nic_calls
  no_log: true
  failed_when: false

- name: Change the VM
  ovirt.ovirt.ovirt_vm:
    auth: "{{ __passthrough_vm_ovirt_auth }}"
    id: "{{ item.id | default(omit) }}"
    name: "{{ item.name | default(omit) }}"
    comment: "{{ item.comment | default(omit) }}"
    cluster: "{{ item.cluster | default(omit) }}"
    template: "{{ item.template | default(omit) }}"
    clone: "{{ item.clone | default(omit) }}"
    storage_domain: "{{ item.storage_domain | default(omit) }}"
    placement_policy: "{{ item.placement_policy | default(omit) }}"
    placement_policy_hosts: "{{ item.placement_policy_hosts | default(omit) }}"
    type: "{{ item.type | default(omit) }}"
    operating_system: "{{ item.operating_system | default(omit) }}"
    bios_type: "{{ item.bios_type | default(omit) }}"
    cpu_mode: "{{ item.cpu_mode | default(omit) }}"
    cpu_sockets: "{{ item.cpu_sockets | default(omit) }}"
    cpu_cores: "{{ item.cpu_cores | default(omit) }}"
    cpu_threads: "{{ item.cpu_threads | default(omit) }}"
    memory: "{{ item.memory | default(omit) }}"
    memory_guaranteed: "{{ item.memory_guaranteed | default(omit) }}"
    memory_max: "{{ item.memory_max | default(omit) }}"
    ballooning_enabled: "{{ item.ballooning_enabled | default(omit) }}"
    host_devices: "{{ item.host_devices | default(omit) }}"
    nics: "{{ item.nics | default(omit) }}"
    disks: "{{ item.disks | default(omit) }}"
    state: "{{ item.state | default(omit) }}"
    force: "{{ __passthrough_vm_is_second_round or item.force | default(false) }}"
    # Stored with the VM, the engine hands it to RHCOS as Ignition. Given at the start, it would be cloud-init.
    cloud_init: "{{ {'custom_script': __passthrough_vm_boot.ignition | b64decode} if 'ignition' in item else omit }}"
    cloud_init_persist: "{{ 'ignition' in item }}"
    poll_interval: 1
    timeout: "{{ __passthrough_vm_ovirt_timeouts[item.state | default('present')] }}"
  loop: "{{ __passthrough_vm_calls.vm }}"
  when: __passthrough_vm_part_errors | length == 0
  register: __passthrough_vm_vm_calls
  no_log: true
  failed_when: false

- name: Fail for the calls that the engine refused
  ansible.builtin.fail:
    msg: "{{ __passthrough_vm_call_errors | join(' ') }} See the VM's events in the engine."
  when:
    - __passthrough_vm_call_errors | length > 0
    - __passthrough_vm_is_second_round or gpufleet_stage.goal not in ['halted', 'restarted']
