---
- name: The inventory and the cluster are the intended ones
  ansible.builtin.import_tasks: identity.yml
  tags: always

- name: Check that the new nodes can join
  ansible.builtin.import_role:
    name: gpufleet.openshift.node_join
    tasks_from: obstacles
    rolespec_validate: false
  tags: always

- name: The cluster's GPUs are known
  gpufleet.openshift.gpu_cluster_info:
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
  register: __preflight_gpus
  run_once: true
  delegate_to: localhost
  become: false

- name: The nodes that already have a GPU are listed
  vars:
    __preflight_table: "{{ __preflight_gpus.nodes | gpufleet.openshift.table(['name', 'vendor', 'model', 'physical_count']) }}"
  ansible.builtin.debug:
    msg:
      cluster: "{{ preflight_result.cluster.domain }}, OpenShift {{ preflight_result.cluster.version }}"
      nodes_with_a_gpu: "{{ __preflight_table if __preflight_gpus.nodes else 'none that the labels show' }}"
  run_once: true

# The check of the inventory has validated these roles' variables, in one process for all hosts.
- name: Nothing stands in the way of dns_records
  ansible.builtin.import_role:
    name: gpufleet.openshift.dns_records
    tasks_from: preflight
    rolespec_validate: false
  tags: dns_records

- name: Nothing stands in the way of dhcp_reservations
  ansible.builtin.import_role:
    name: gpufleet.openshift.dhcp_reservations
    tasks_from: preflight
    rolespec_validate: false
  tags: dhcp_reservations

- name: Nothing stands in the way of passthrough_vm
  ansible.builtin.import_role:
    name: gpufleet.openshift.passthrough_vm
    tasks_from: preflight
    rolespec_validate: false
  tags: passthrough_vm

- name: Nothing stands in the way of bare_metal
  ansible.builtin.import_role:
    name: gpufleet.openshift.bare_metal
    tasks_from: preflight
    rolespec_validate: false
  tags: bare_metal

- name: Nothing stands in the way of nfd
  ansible.builtin.import_role:
    name: gpufleet.openshift.nfd
    tasks_from: preflight
    rolespec_validate: false
  tags: nfd

- name: Nothing stands in the way of recipes
  ansible.builtin.import_role:
    name: gpufleet.openshift.recipes
    tasks_from: preflight
    rolespec_validate: false
  tags: recipes

- name: Nothing stands in the way of entitlement
  ansible.builtin.import_role:
    name: gpufleet.openshift.entitlement
    tasks_from: preflight
    rolespec_validate: false
  tags: entitlement

- name: Nothing stands in the way of nvidia_operator
  ansible.builtin.import_role:
    name: gpufleet.openshift.nvidia_operator
    tasks_from: preflight
    rolespec_validate: false
  tags: nvidia_operator

- name: Nothing stands in the way of amd_operator
  ansible.builtin.import_role:
    name: gpufleet.openshift.amd_operator
    tasks_from: preflight
    rolespec_validate: false
  tags: amd_operator

- name: Nothing stands in the way of gpu_sharing
  ansible.builtin.import_role:
    name: gpufleet.openshift.gpu_sharing
    tasks_from: preflight
    rolespec_validate: false
  tags: gpu_sharing

- name: Nothing stands in the way of gpu_tenancy
  ansible.builtin.import_role:
    name: gpufleet.openshift.gpu_tenancy
    tasks_from: preflight
    rolespec_validate: false
  tags: gpu_tenancy
