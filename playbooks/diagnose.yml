---
- name: The nodes are known
  ansible.builtin.import_playbook: plays/nodes.yml
  vars: {__nodes_are_optional: true}

- name: The inventory can be read
  hosts: "{{ 'gpu_nodes_surveyed' if survey_node_fqdn | default('', true) | trim else 'gpu_nodes' }}"
  gather_facts: false
  any_errors_fatal: true
  tags: always
  tasks:
    - name: It has no mistakes
      ansible.builtin.import_role:
        name: gpufleet.openshift.preflight
        tasks_from: inventory

- name: The cluster is looked at
  ansible.builtin.import_playbook: plays/look.yml
  vars: {__look_stage: preflight, __look_entry: cluster}
  tags: always

- name: The stage dns_records is looked at
  ansible.builtin.import_playbook: plays/look.yml
  vars: {__look_stage: dns_records}

- name: The stage dhcp_reservations is looked at
  ansible.builtin.import_playbook: plays/look.yml
  vars: {__look_stage: dhcp_reservations}

- name: The stage passthrough_vm is looked at
  ansible.builtin.import_playbook: plays/look.yml
  vars: {__look_stage: passthrough_vm}

- name: The stage bare_metal is looked at
  ansible.builtin.import_playbook: plays/look.yml
  vars: {__look_stage: bare_metal}

- name: Each node's first broken link is known
  hosts: "{{ 'gpu_nodes_surveyed' if survey_node_fqdn | default('', true) | trim else 'gpu_nodes' if groups.gpu_nodes | default([]) else 'localhost' }}"
  gather_facts: false
  any_errors_fatal: true
  module_defaults:
    group/gpufleet.openshift.cluster: "{{ gpu_cluster_connection | default({}) }}"
  tasks:
    # Included, since a skipped import would overwrite what the look at the cluster has registered.
    - name: The cluster is the intended one
      ansible.builtin.include_role:
        name: gpufleet.openshift.preflight
        tasks_from: cluster
      when: "'gpu_nodes' not in group_names"

    - name: The chain is walked in the cluster
      ansible.builtin.import_role:
        name: gpufleet.openshift.diagnosis
      when: "'Wrong cluster' not in preflight_result.msg | default('')"
      ignore_errors: true # noqa: ignore-errors

    - name: The diagnosis is summed up
      ansible.builtin.import_role:
        name: gpufleet.openshift.report
      vars:
        report_kind: diagnosis
      tags: always

    - name: The diagnosis has found no error # noqa: run-once[task]
      ansible.builtin.fail:
        msg: "The diagnosis has found {{ report_result.findings | selectattr('severity', 'eq', 'error') | list | length }} errors, listed above."
      when: not report_result.ok
      run_once: true
      tags: always
