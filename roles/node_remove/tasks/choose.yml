---
- name: Read the settings
  ansible.builtin.import_tasks: settings.yml

- name: The nodes to remove are named, one by one # noqa: run-once[task]
  ansible.builtin.fail:
    msg: >-
      node_remove_nodes: {{ __node_remove_named.problem }}.
      Name each node to remove, as in `-e node_remove_nodes=gpu-1.ocp4.example.com`.
  when: __node_remove_named.problem | length > 0
  run_once: true

- name: The run includes every named node # noqa: run-once[task]
  ansible.builtin.fail:
    msg: "node_remove_nodes names {{ __node_remove_named.hosts | difference(ansible_play_hosts_all) | join(', ') }}, which --limit leaves out."
  when: __node_remove_named.hosts | difference(ansible_play_hosts_all) | length > 0
  run_once: true

- name: The named nodes are the group node_remove_named
  ansible.builtin.group_by:
    key: node_remove_named
  changed_when: false
  when: inventory_hostname in __node_remove_named.hosts
