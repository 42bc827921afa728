---
- name: The nodes are known
  ansible.builtin.import_playbook: plays/nodes.yml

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

- name: The stage node_join is looked at
  ansible.builtin.import_playbook: plays/look.yml
  vars: {__look_stage: node_join}

- name: The stage nfd is looked at
  ansible.builtin.import_playbook: plays/look.yml
  vars: {__look_stage: nfd}

- name: The stage recipes is looked at
  ansible.builtin.import_playbook: plays/look.yml
  vars: {__look_stage: recipes}

- name: The stage entitlement is looked at
  ansible.builtin.import_playbook: plays/look.yml
  vars: {__look_stage: entitlement}

- name: The stage nvidia_operator is looked at
  ansible.builtin.import_playbook: plays/look.yml
  vars: {__look_stage: nvidia_operator}

- name: The stage amd_operator is looked at
  ansible.builtin.import_playbook: plays/look.yml
  vars: {__look_stage: amd_operator}

- name: The stage gpu_sharing is looked at
  ansible.builtin.import_playbook: plays/look.yml
  vars: {__look_stage: gpu_sharing}

- name: The stage smoke_test is looked at
  ansible.builtin.import_playbook: plays/look.yml
  vars: {__look_stage: smoke_test}

- name: The stage gpu_tenancy is looked at
  ansible.builtin.import_playbook: plays/look.yml
  vars: {__look_stage: gpu_tenancy}

- name: The plan is complete
  hosts: "{{ 'gpu_nodes_surveyed' if survey_node_fqdn | default('', true) | trim else 'gpu_nodes' }}"
  gather_facts: false
  any_errors_fatal: true
  module_defaults:
    group/gpufleet.openshift.cluster: "{{ gpu_cluster_connection | default({}) }}"
  tasks:
    - name: The account's rights are known
      ansible.builtin.import_role:
        name: gpufleet.openshift.preflight
        tasks_from: access
      when: preflight_result.cluster is defined

    - name: The plan is summed up
      ansible.builtin.import_role:
        name: gpufleet.openshift.report
      vars:
        report_kind: plan
      tags: always

    - name: The plan has found no error # noqa: run-once[task]
      ansible.builtin.fail:
        msg: "The plan has found {{ report_result.findings | selectattr('severity', 'eq', 'error') | list | length }} errors, listed above."
      when: not report_result.ok
      run_once: true
      tags: always
