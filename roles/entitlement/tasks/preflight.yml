---
- name: Read the nodes' settings
  gpufleet.openshift._settings: {role: entitlement}
  register: __entitlement_settings
  run_once: true

- name: Without a certificate, the Driver Toolkit serves
  ansible.builtin.import_tasks: toolkit.yml

- name: With a certificate, the rollout would finish
  vars:
    __entitlement_only_look: true
  ansible.builtin.import_tasks: rollout.yml

- name: The stage need not ask about the toolkit again
  ansible.builtin.set_fact:
    __entitlement_was_checked: true
  run_once: true
