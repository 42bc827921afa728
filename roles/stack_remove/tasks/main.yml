---
- name: Take the stack off
  ansible.builtin.include_role: {name: gpufleet.openshift.stages, tasks_from: for_role}
  vars: {stages_sequence: stack_absent, stages_entries: [stack_remove]}
