---
- name: Choose the nodes
  ansible.builtin.import_playbook: nodes.yml

- name: Choose the named nodes
  hosts: gpu_nodes
  gather_facts: false
  tags: always
  tasks:
    - name: Group the nodes that are named
      ansible.builtin.add_host:
        name: "{{ item }}"
        groups: "{{ __nodes_named_by }}_named"
      loop: "{{ query('gpufleet.openshift._chosen_nodes', __nodes_named_by) }}"
      changed_when: false
