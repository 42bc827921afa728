---
- name: Refuse new nodes that could not join this cluster
  ansible.builtin.fail:
    msg: "{{ preflight_result.obstacles | join('\n') }}"
  when: preflight_result.obstacles | default([]) | length > 0
  run_once: true
