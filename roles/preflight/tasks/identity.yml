---
- name: The inventory has no mistakes
  ansible.builtin.import_tasks: inventory.yml

- name: The cluster is the intended one
  ansible.builtin.import_tasks: cluster.yml
