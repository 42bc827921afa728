---
- name: Read the hypervisors' cards
  hosts: localhost:all
  gather_facts: false
  tasks:
    - name: Find the hypervisors and the providers' systems
      ansible.builtin.set_fact:
        __discover_sources: "{{ lookup('gpufleet.openshift._card_sources') }}"
      run_once: true # noqa: run-once[task]

    # What cannot be read gets its row in the table, and fails the run after that.
    - name: Read the cards and their holders
      gpufleet.openshift.gpu_vms:
        vms: []
        uri: "{{ passthrough_vm_uri | default(omit, true) }}"
        sysfs_root: "{{ passthrough_vm_sysfs_root | default(omit, true) }}"
        catalogue: "{{ gpu_catalogue | default(hostvars[__discover_sources.settings_host].gpu_catalogue) | default(omit, true) }}"
      when: inventory_hostname in __discover_sources.hypervisors
      become: true
      register: __discover_cards
      failed_when: false
      ignore_unreachable: true

    - name: Read the cards of the providers that have hosts of their own
      ansible.builtin.include_role: {name: gpufleet.openshift.passthrough_vm, tasks_from: cards, rolespec_validate: false}
      loop: "{{ __discover_sources.systems | dict2items | selectattr('value', 'eq', inventory_hostname) | map(attribute='key') | list }}"
      loop_control:
        loop_var: gpufleet_provider

- name: List every GPU
  hosts: localhost
  gather_facts: false
  become: false
  module_defaults:
    group/gpufleet.openshift.cluster: >-
      {{ hostvars[__discover_sources.settings_host].gpu_cluster_connection | default(gpu_cluster_connection) | default({}, true) }}
  vars:
    __discover_named: "{{ __discover_sources.named }}"
    __discover_systems: >-
      {{ __discover_sources.systems.values() | map('extract', hostvars, 'gpufleet_cards') | list | combine }}
    __discover_results: "{{ groups.all | map('extract', hostvars, '__discover_cards') | map('default', {'skipped': true}) }}"
    __discover_hypervisors: >-
      {{ dict(groups.all | zip(__discover_results) | rejectattr('1.skipped', 'defined')) }}
    __discover_unread: >-
      {{ __discover_hypervisors | combine(__discover_systems) | dict2items | rejectattr('value.cards', 'defined')
         | map(attribute='key') | list + (['the cluster'] if __discover_cluster.nodes is undefined else []) }}
  tasks:
    - name: Read the cluster's GPUs
      gpufleet.openshift.gpu_cluster_info:
        catalogue: "{{ hostvars[__discover_sources.settings_host].gpu_catalogue | default(gpu_catalogue) | default(omit, true) }}"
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
          {{ __discover_cluster | gpufleet.openshift._discovery_rows(__discover_hypervisors, __discover_named, __discover_sets, __discover_systems)
             | gpufleet.openshift._table(['place', 'host', 'model', 'device', 'cards', 'used', 'free', 'note']) }}

    - name: Fail for what could not be read
      ansible.builtin.fail:
        msg: "The table lacks the GPUs of {{ __discover_unread | join(', ') }}. Its notes say why."
      when: __discover_unread | length > 0
