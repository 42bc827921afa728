---
- name: The inventory and the cluster are the intended ones
  run_once: true
  tags: always
  block:
    - name: The inventory is valid
      vars:
        __preflight_problems: "{{ query('gpufleet.openshift.inventory_problems', *groups.gpu_nodes | default([])) }}"
      ansible.builtin.fail:
        msg: "{{ __preflight_problems | join('\n') }}"
      when: __preflight_problems | length > 0

    - name: The connection leads to the intended cluster
      gpufleet.openshift.cluster_check:
        domain: "{{ preflight_cluster_domain }}"
        id: "{{ preflight_cluster_id }}"
        nodes: "{{ query('gpufleet.openshift.node_specs') | community.general.keep_keys(target=['name', 'addresses']) }}"
      register: preflight_result
      delegate_to: localhost
      become: false

- name: The cluster's GPUs are known
  gpufleet.openshift.gpu_cluster_info:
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

- name: Nothing stands in the way of dns_records
  ansible.builtin.import_role:
    name: gpufleet.openshift.dns_records
    tasks_from: preflight
  tags: dns_records

- name: Nothing stands in the way of dhcp_reservations
  ansible.builtin.import_role:
    name: gpufleet.openshift.dhcp_reservations
    tasks_from: preflight
  tags: dhcp_reservations

- name: Nothing stands in the way of passthrough_vm
  ansible.builtin.import_role:
    name: gpufleet.openshift.passthrough_vm
    tasks_from: preflight
  tags: passthrough_vm

- name: Nothing stands in the way of bare_metal
  ansible.builtin.import_role:
    name: gpufleet.openshift.bare_metal
    tasks_from: preflight
  tags: bare_metal

- name: Nothing stands in the way of nfd
  ansible.builtin.import_role:
    name: gpufleet.openshift.nfd
    tasks_from: preflight
  tags: nfd

- name: Nothing stands in the way of entitlement
  ansible.builtin.import_role:
    name: gpufleet.openshift.entitlement
    tasks_from: preflight
  tags: entitlement

- name: Nothing stands in the way of nvidia_operator
  ansible.builtin.import_role:
    name: gpufleet.openshift.nvidia_operator
    tasks_from: preflight
  tags: nvidia_operator
