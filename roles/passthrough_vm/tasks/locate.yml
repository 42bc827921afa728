---
- name: Search the other hypervisors for the nodes' VMs
  gpufleet.openshift._gpu_vms_info:
    uri: "{{ item.uri }}"
  loop: "{{ gpufleet_stage.other_hypervisors }}"
  loop_control:
    label: "{{ item.name }}"
  delegate_to: "{{ item.name | default('localhost') }}"
  become: true

- name: Read the cluster's boot image and Ignition
  gpufleet.openshift._node_boot_info:
    user_data_name: "{{ passthrough_vm_ignition_secret | default(omit, true) }}"
  register: __passthrough_vm_boot
  no_log: true
  when: gpufleet_stage.goal == 'present' and gpufleet_stage.has_vms
