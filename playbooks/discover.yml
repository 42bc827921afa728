---
- name: Read the hypervisors' cards
  hosts: all:!gpu_nodes
  gather_facts: false
  vars:
    __discover_named: &named >-
      {{ groups.gpu_nodes | default([]) | map('extract', hostvars, 'gpu_node_hypervisor') | map('default', '', true)
         | map('trim') | map('lower') | map('regex_replace', '[.]$', '') | list }}
  tasks:
    # What cannot be read gets its row in the table, and fails the run after that.
    - name: Read the cards and their holders
      gpufleet.openshift.gpu_vms:
        vms: []
        uri: "{{ passthrough_vm_uri | default(omit, true) }}"
        sysfs_root: "{{ passthrough_vm_sysfs_root | default(omit, true) }}"
        catalogue: "{{ gpu_catalogue | default(omit, true) }}"
      when: inventory_hostname in groups.hypervisors | default([]) or inventory_hostname | lower in __discover_named
      become: true
      register: __discover_cards
      failed_when: false
      ignore_unreachable: true

- name: List every GPU
  hosts: localhost
  gather_facts: false
  become: false
  module_defaults:
    group/gpufleet.openshift.cluster: "{{ gpu_cluster_connection | default({}) }}"
  vars:
    __discover_named: *named
    __discover_results: "{{ groups.all | map('extract', hostvars, '__discover_cards') | map('default', {'skipped': true}) }}"
    __discover_hypervisors: >-
      {{ dict(groups.all | zip(__discover_results) | rejectattr('1.skipped', 'defined')) }}
    __discover_unread: >-
      {{ __discover_hypervisors | dict2items | rejectattr('value.cards', 'defined') | map(attribute='key') | list
         + (['the cluster'] if __discover_cluster.nodes is undefined else []) }}
  tasks:
    - name: Read the cluster's GPUs
      gpufleet.openshift.gpu_cluster_info:
        catalogue: "{{ gpu_catalogue | default(omit, true) }}"
      register: __discover_cluster
      failed_when: false

    - name: Read the GPU MachineSets
      gpufleet.openshift._gpu_machine_set_info:
      when: __discover_cluster.nodes is defined
      register: __discover_sets
      failed_when: false

    - name: Show the GPUs
      ansible.builtin.debug:
        msg: >-
          {{ __discover_cluster | gpufleet.openshift._discovery_rows(__discover_hypervisors, __discover_named, __discover_sets)
             | gpufleet.openshift._table(['place', 'host', 'model', 'device', 'cards', 'used', 'free', 'note']) }}

    - name: Fail for what could not be read
      ansible.builtin.fail:
        msg: "The table lacks the GPUs of {{ __discover_unread | join(', ') }}. Its notes say why."
      when: __discover_unread | length > 0
