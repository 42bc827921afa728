---
- name: Find out where the nodes run
  ansible.builtin.import_tasks: locate.yml

- name: The node's VM is described
  ansible.builtin.set_fact:
    __passthrough_vm_node:
      host: "{{ inventory_hostname }}"
      provider: "{{ __passthrough_vm_own.provider }}"
      hypervisor: "{{ __passthrough_vm_own.hypervisor }}"
      model: "{{ __passthrough_vm_own.model }}"
      applies_drift: "{{ passthrough_vm_apply_drift | default(false, true) | bool }}"
      vm: &vm
        name: "{{ __passthrough_vm_own.fqdn }}"
        state: "{{ __passthrough_vm_state }}"
        delete_disk: "{{ __passthrough_vm_delete_disk | default(false, true) }}"
        boot_kept_disk: "{{ passthrough_vm_boot_kept_disk | default(false, true) }}"
        warn_of_drift: "{{ not passthrough_vm_apply_drift | default(false, true) | bool }}"
        node: "{{ __passthrough_vm_cluster.nodes | selectattr('name', 'eq', __passthrough_vm_own.name) | first }}"
        mac: "{{ __passthrough_vm_own.mac }}"
        gpus: "{{ __passthrough_vm_own.gpus }}"
        cpus: "{{ passthrough_vm_cpus }}"
        memory_mib: "{{ passthrough_vm_memory_mib }}"
        disk_gib: "{{ passthrough_vm_disk_gib }}"
      ovirt_vm:
        <<: *vm
        host: "{{ __passthrough_vm_own.hypervisor }}"
        template: "{{ passthrough_vm_ovirt_template | default('rhcos', true) }}"
        vnic_profile: "{{ passthrough_vm_ovirt_vnic_profile | default('ovirtmgmt', true) }}"
        storage_domain: "{{ passthrough_vm_ovirt_storage_domain }}"
  # A variable would be looked up anew at each mention; an item is looked up once.
  loop: "{{ query('gpufleet.openshift.node_specs', inventory_hostname) }}"
  loop_control:
    loop_var: __passthrough_vm_own
    label: "{{ inventory_hostname }}"

- name: The batch of VMs is known # noqa: run-once[task]
  ansible.builtin.set_fact:
    __passthrough_vm_batch: >-
      {{ __passthrough_vm_hosts | map('extract', hostvars, '__passthrough_vm_node') | select('defined')
         | selectattr('provider', 'in', __passthrough_vm_providers) | list }}
  run_once: true

- name: The node that calls for each libvirt hypervisor is known # noqa: run-once[task]
  ansible.builtin.set_fact:
    __passthrough_vm_callers: >-
      {{ __passthrough_vm_batch | selectattr('provider', 'eq', 'libvirt') | unique(case_sensitive=true, attribute='hypervisor')
         | map(attribute='host') | list }}
  run_once: true

# no_log would also hide an error, so the next task shows it.
- name: The cluster's boot image and Ignition are read # noqa: run-once[task]
  gpufleet.openshift.__node_boot_info:
    user_data_name: "{{ passthrough_vm_ignition_secret | default(omit, true) }}"
  register: __passthrough_vm_boot
  no_log: true
  failed_when: false
  when: __passthrough_vm_batch | length > 0 and __passthrough_vm_boots | bool
  run_once: true
  delegate_to: localhost
  become: false

- name: The Ignition is known
  ansible.builtin.fail:
    msg: "{{ __passthrough_vm_boot.msg }}"
  when:
    - __passthrough_vm_node.provider in __passthrough_vm_providers and __passthrough_vm_boots | bool
    - __passthrough_vm_boot.ignition is undefined
  run_once: "{{ __passthrough_vm_boot.ignition is defined or __passthrough_vm_boot | default({}) is skipped }}"

- name: The node's libvirt VM is seen to
  when: __passthrough_vm_node.provider == 'libvirt'
  vars:
    __passthrough_vm_server: >-
      {{ lookup('gpufleet.openshift.host_settings', __passthrough_vm_node.hypervisor, prefix='passthrough_vm_') }}
  block:
    - name: The boot image is known
      ansible.builtin.fail:
        msg: "{{ __passthrough_vm_boot.images_problem }} Set passthrough_vm_image and passthrough_vm_image_sha256."
      when: __passthrough_vm_boots | bool and __passthrough_vm_boot.images | length == 0 and __passthrough_vm_server.image is undefined
      run_once: "{{ __passthrough_vm_boot.images | default([]) | length > 0 or __passthrough_vm_boot | default({}) is skipped }}"

    - name: "{{ __passthrough_vm_goal }}"
      gpufleet.openshift.gpu_vms:
        vms: "{{ __passthrough_vm_neighbours | map(attribute='vm') | list }}"
        cluster: "{{ __passthrough_vm_cluster.cluster or omit }}"
        ignition: "{{ __passthrough_vm_boot.ignition | default(omit) }}"
        cluster_images: "{{ __passthrough_vm_boot.images | default(omit) }}"
        catalogue: "{{ gpu_catalogue | default(omit, true) }}"
        uri: "{{ __passthrough_vm_server.uri | default(omit) }}"
        bridge: "{{ __passthrough_vm_server.bridge | default('br0') }}"
        network: "{{ __passthrough_vm_server.network | default(omit) }}"
        storage_dir: "{{ __passthrough_vm_server.storage_dir | default(omit) }}"
        image: "{{ __passthrough_vm_server.image | default(omit) }}"
        image_sha256: "{{ __passthrough_vm_server.image_sha256 | default(omit) }}"
        image_validate_certs: "{{ __passthrough_vm_server.image_validate_certs | default(omit) }}"
        autostart: "{{ __passthrough_vm_server.autostart | default(omit) }}"
        allow_boot_console: "{{ __passthrough_vm_server.allow_boot_console | default(omit) }}"
        sysfs_root: "{{ __passthrough_vm_server.sysfs_root | default(omit) }}"
      environment: "{{ __passthrough_vm_server.environment | default({}) }}"
      when: inventory_hostname in __passthrough_vm_callers
      delegate_to: "{{ __passthrough_vm_node.hypervisor | default('localhost', true) }}"
      become: true
      check_mode: "{{ __passthrough_vm_look_only or ansible_check_mode }}"
      register: __passthrough_vm_called
      changed_when: __passthrough_vm_called is changed and not __passthrough_vm_look_only
      # The caller must not fail alone for what concerns all the nodes of its hypervisor.
      failed_when: false
      ignore_unreachable: true
      any_errors_fatal: false # which would take even an ignored one for fatal

- name: It is known whether every libvirt VM is well # noqa: run-once[task]
  vars:
    __passthrough_vm_asked: "{{ __passthrough_vm_batch | selectattr('provider', 'eq', 'libvirt') | list }}"
    __passthrough_vm_answers: "{{ __passthrough_vm_callers | map('extract', hostvars, '__passthrough_vm_called') | list }}"
  ansible.builtin.set_fact:
    __passthrough_vm_all_well: >-
      {{ __passthrough_vm_answers | map(attribute='vms', default=[]) | flatten | selectattr('ok') | list | length
         == __passthrough_vm_asked | length }}
  run_once: true

- name: The node's libvirt VM is well
  when: __passthrough_vm_node.provider == 'libvirt'
  block:
    # No mistake of the inventory's, so even in preflight it stops only the nodes that need this hypervisor.
    - name: The node's hypervisor answers
      ansible.builtin.fail:
        msg: "{{ __passthrough_vm_failure }}"
      any_errors_fatal: false
      when: __passthrough_vm_answer is unreachable
      run_once: "{{ __passthrough_vm_all_well | default(false) }}"

    - name: Nothing stands in the way of the node's VM
      ansible.builtin.fail:
        msg: "{{ __passthrough_vm_failure }}"
      when: __passthrough_vm_answer.vms is undefined or not __passthrough_vm_outcome.ok
      run_once: "{{ __passthrough_vm_all_well | default(false) }}"

    - name: The later stages know the cards that were given by address
      vars:
        __passthrough_vm_card: >-
          {{ __passthrough_vm_answer.cards | selectattr('address', 'in', __passthrough_vm_outcome.gpus) | first }}
      ansible.builtin.set_fact: # noqa: var-naming[no-role-prefix]
        gpu_node_vendor: "{{ __passthrough_vm_card.vendor if __passthrough_vm_card.vendor in ['amd', 'nvidia'] else '' }}"
        gpu_node_model: "{{ __passthrough_vm_card.model }}"
      when: not __passthrough_vm_spec.model and __passthrough_vm_outcome.gpus | length > 0
      run_once: "{{ __passthrough_vm_batch | default([]) | rejectattr('model') | list | length == 0 }}"

- name: The node's oVirt VM is seen to
  ansible.builtin.include_tasks: ovirt.yml
  when: __passthrough_vm_node.provider == 'ovirt'
  run_once: "{{ 'ovirt' not in __passthrough_vm_batch | default([]) | map(attribute='provider') | list }}"
