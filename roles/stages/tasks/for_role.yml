---
# A user's condition on a role may hold for some hosts only, and only those get here.
- name: Note the hosts that take this role
  ansible.builtin.set_fact:
    __stages_attempt: "{{ lookup('gpufleet.openshift._stages', 'next attempt') }}"

- name: Take the role's steps
  ansible.builtin.import_tasks: main.yml
  vars:
    __stages_attempts: "{{ ansible_play_batch | map('extract', hostvars) | map(attribute='__stages_attempt', default='') }}"
    __stages_hosts: "{{ ansible_play_batch | zip(__stages_attempts) | selectattr(1, 'eq', __stages_attempt) | map('first') | list }}"
