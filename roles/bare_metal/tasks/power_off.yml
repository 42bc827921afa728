---
- name: The physical machines are off
  ansible.builtin.include_tasks: machines.yml
  vars:
    __bare_metal_goal: powered_off
  when: __bare_metal_node.provider in __bare_metal_providers
