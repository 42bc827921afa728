---
- name: Find the GPU nodes
  ansible.builtin.include_role: &stages
    name: gpufleet.openshift.stages
    apply: {tags: always}
  vars: {stages_sequence: stack_nodes}
  when: stack_state | string | trim | lower != 'absent'

- name: Take them through the stages
  ansible.builtin.include_role: *stages
  vars: {stages_sequence: stack}
  when: stack_state | string | trim | lower != 'absent'

- name: Take the stack off
  ansible.builtin.include_role: *stages
  vars: {stages_sequence: stack_absent}
  when: stack_state | string | trim | lower == 'absent'
