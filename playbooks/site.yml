---
- name: The nodes are known
  ansible.builtin.import_playbook: plays/nodes.yml

- name: Nothing foreseeable stands in the way
  hosts: "{{ 'gpu_nodes_surveyed' if survey_node_fqdn | default('', true) | trim else 'gpu_nodes' }}"
  gather_facts: false
  any_errors_fatal: true
  module_defaults: &connection
    group/gpufleet.openshift.cluster: "{{ gpu_cluster_connection | default({}) }}"
  roles:
    - role: gpufleet.openshift.preflight
      tags: preflight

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
          tags: dns_records

        - name: The nodes have their DHCP reservations
          ansible.builtin.import_role:
            name: gpufleet.openshift.dhcp_reservations
          tags: dhcp_reservations

        - name: The nodes' VMs run, with their cards
          ansible.builtin.import_role:
            name: gpufleet.openshift.passthrough_vm
          tags: passthrough_vm

        - name: The physical machines run, or are being installed
          ansible.builtin.import_role:
            name: gpufleet.openshift.bare_metal
          tags: bare_metal

        - name: The nodes have joined
          ansible.builtin.import_role:
            name: gpufleet.openshift.node_join
          tags: node_join

        - name: The physical machines no longer hold the ISO
          ansible.builtin.import_role:
            name: gpufleet.openshift.bare_metal
            tasks_from: eject
          tags: bare_metal

        - name: The nodes' cards are labelled
          ansible.builtin.import_role:
            name: gpufleet.openshift.nfd
          tags: nfd

        - name: The nodes have their recipes
          ansible.builtin.import_role:
            name: gpufleet.openshift.recipes
          tags: recipes

        - name: The driver can be built
          ansible.builtin.import_role:
            name: gpufleet.openshift.entitlement
          tags: entitlement

        - name: The NVIDIA nodes offer their GPUs
          ansible.builtin.import_role:
            name: gpufleet.openshift.nvidia_operator
          tags: nvidia_operator

        - name: The AMD nodes offer their GPUs
          ansible.builtin.import_role:
            name: gpufleet.openshift.amd_operator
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
          tags: gpu_sharing

        - name: The GPUs pass their test
          ansible.builtin.import_role:
            name: gpufleet.openshift.smoke_test
          tags: smoke_test

        - name: No pod gets a GPU unasked, or it is known which could
          ansible.builtin.import_role:
            name: gpufleet.openshift.gpu_tenancy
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
          tags: [always, report]
