---
# First, so that no mistake found below can leave a pool paused in silence.
- name: Look for paused pools
  ansible.builtin.import_tasks: pauses.yml

- name: The inventory has no mistakes
  ansible.builtin.import_tasks: inventory.yml

- name: The cluster is the intended one
  ansible.builtin.import_tasks: cluster.yml
