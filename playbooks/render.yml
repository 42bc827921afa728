---
- name: Choose the variables
  # Not localhost alone, which --limit would leave out together with this check.
  hosts: localhost:all
  gather_facts: false
  tags: always
  tasks:
    - name: Refuse to render a part
      ansible.builtin.fail:
        msg: >-
          The playbook render writes the whole tree, since Argo CD would prune what a part lacks.
          Run it without --limit, --tags, --skip-tags and a survey's node.
      when: >-
        ansible_limit | default(survey_node_fqdn, true) | default('', true) | trim is truthy
        or ansible_run_tags | list != ['all'] or ansible_skip_tags | length > 0
      run_once: true

    - name: Give localhost the variables of gpu_nodes, if that group has no host
      ansible.builtin.group_by: {key: gpu_nodes}
      when: inventory_hostname == 'localhost' and groups.gpu_nodes | default([]) is falsy
      changed_when: false

- name: Write the cluster's side as manifests
  # One host is enough, for the variables that hold for the whole cluster.
  hosts: gpu_nodes[0]
  gather_facts: false
  module_defaults:
    group/gpufleet.openshift.cluster: "{{ gpu_cluster_connection | default({}) }}"
  tasks:
    - name: Render the tree, and report in any case
      tags: always
      block:
        - name: Render the tree
          ansible.builtin.import_role: {name: gpufleet.openshift.render, rolespec_validate: false}
      always:
        - name: Write the report
          ansible.builtin.import_role: {name: gpufleet.openshift.report, rolespec_validate: false}
          vars: {report_kind: render, gpufleet_report_decides: true}
