---
- name: The physical machines can be switched off
  ansible.builtin.include_tasks: machines.yml
  vars:
    __bare_metal_goal: powered_off
    __bare_metal_look_only: true
  when: __bare_metal_node.provider == 'redfish'
