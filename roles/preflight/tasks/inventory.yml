---
- name: The inventory is valid
  vars:
    __preflight_problems: "{{ query('gpufleet.openshift.inventory_problems', *groups.gpu_nodes | default([])) }}"
  ansible.builtin.fail:
    msg: "{{ __preflight_problems | join('\n') }}"
  when: __preflight_problems | length > 0
  run_once: true
