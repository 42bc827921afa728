---
- name: The physical machines can be booted
  ansible.builtin.include_tasks: machines.yml
  vars:
    __bare_metal_goal: installed
    __bare_metal_look_only: true
  when: __bare_metal_node.provider == 'redfish'
  run_once: "{{ __bare_metal_has_none }}"
