---
- name: The machines that have joined no longer hold the ISO
  ansible.builtin.include_tasks: machines.yml
  vars:
    __bare_metal_goal: ejected
  when: __bare_metal_node.provider == 'redfish' and __bare_metal_steps.holds_iso | default(true)
  run_once: "{{ __bare_metal_has_none }}"
