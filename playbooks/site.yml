---
- name: The nodes are known
  ansible.builtin.import_playbook: plays/nodes.yml

- name: Nothing foreseeable stands in the way
  hosts: "{{ 'gpu_nodes_surveyed' if survey_node_fqdn | default('', true) | trim else 'gpu_nodes' }}"
  gather_facts: false
  any_errors_fatal: true
  module_defaults: &connection
    group/gpufleet.openshift.cluster: "{{ gpu_cluster_connection | default({}) }}"
  tasks:
    - name: Each stage has been looked at
      ansible.builtin.import_role:
        name: gpufleet.openshift.preflight
        rolespec_validate: false
      tags: preflight

# Preflight has validated all roles' variables in one process. Ansible's own validation takes one for each host and role.
- name: The GPU nodes are in the cluster and pass CUDA
  hosts: "{{ 'gpu_nodes_surveyed' if survey_node_fqdn | default('', true) | trim else 'gpu_nodes' }}"
  gather_facts: false
  module_defaults: *connection
  tasks:
    - name: Each node comes as far as it can
      block:
        - name: The nodes have their DNS records
          ansible.builtin.import_role:
            name: gpufleet.openshift.dns_records
            rolespec_validate: false
          tags: dns_records

        - name: The nodes have their DHCP reservations
          ansible.builtin.import_role:
            name: gpufleet.openshift.dhcp_reservations
            rolespec_validate: false
          tags: dhcp_reservations

        - name: The nodes' VMs run, with their cards
          ansible.builtin.import_role:
            name: gpufleet.openshift.passthrough_vm
            rolespec_validate: false
          tags: passthrough_vm

        - name: The physical machines run, or are being installed
          ansible.builtin.import_role:
            name: gpufleet.openshift.bare_metal
            rolespec_validate: false
          tags: bare_metal

        - name: The nodes have joined
          ansible.builtin.import_role:
            name: gpufleet.openshift.node_join
            rolespec_validate: false
          tags: node_join

        - name: The physical machines no longer hold the ISO
          ansible.builtin.import_role:
            name: gpufleet.openshift.bare_metal
            tasks_from: eject
            rolespec_validate: false
          tags: bare_metal

        - name: The nodes' cards are labelled
          ansible.builtin.import_role:
            name: gpufleet.openshift.nfd
            rolespec_validate: false
          tags: nfd

        - name: The nodes have their recipes
          ansible.builtin.import_role:
            name: gpufleet.openshift.recipes
            rolespec_validate: false
          tags: recipes

        - name: The driver can be built
          ansible.builtin.import_role:
            name: gpufleet.openshift.entitlement
            rolespec_validate: false
          tags: entitlement

        - name: The NVIDIA nodes offer their GPUs
          ansible.builtin.import_role:
            name: gpufleet.openshift.nvidia_operator
            rolespec_validate: false
          vars:
            __nvidia_operator_sharing_follows: >-
              {{ ansible_run_tags | intersect(['all', 'tagged', 'gpu_sharing']) | length > 0 and 'gpu_sharing' not in ansible_skip_tags }}
          tags: nvidia_operator

        - name: The AMD nodes offer their GPUs
          ansible.builtin.import_role:
            name: gpufleet.openshift.amd_operator
            rolespec_validate: false
          tags: amd_operator

        - name: The drivers and the cards are what the recipes want
          ansible.builtin.import_role:
            name: gpufleet.openshift.recipes
            tasks_from: verify
          when: not ansible_check_mode
          tags: recipes

        - name: The GPUs are shared as wanted
          ansible.builtin.import_role:
            name: gpufleet.openshift.gpu_sharing
            rolespec_validate: false
          tags: gpu_sharing

        - name: The GPUs pass their test
          ansible.builtin.import_role:
            name: gpufleet.openshift.smoke_test
            rolespec_validate: false
          tags: smoke_test

        - name: No pod gets a GPU unasked, or it is known which could
          ansible.builtin.import_role:
            name: gpufleet.openshift.gpu_tenancy
            rolespec_validate: false
          tags: gpu_tenancy
      always:
        - name: What failed is diagnosed
          ansible.builtin.import_role:
            name: gpufleet.openshift.diagnosis
            tasks_from: failed_nodes
          tags: [always, diagnosis]

        - name: The run is summed up
          ansible.builtin.import_role:
            name: gpufleet.openshift.report
            rolespec_validate: false
          tags: [always, report]

        - name: Fail for a pool that is still paused # noqa: run-once[task]
          vars:
            __site_pauses: "{{ report_result.findings | default([]) | selectattr('id', 'eq', 'pool-paused') | selectattr('severity', 'eq', 'error') }}"
          ansible.builtin.fail:
            msg: "{{ __site_pauses | map(attribute='evidence') | join(' ') }}"
          when: __site_pauses | length > 0
          run_once: true
          tags: always
