---
- name: Diagnose the nodes
  ansible.builtin.include_role: {name: gpufleet.openshift.stages, tasks_from: for_role}
  vars: {stages_sequence: diagnose, stages_entries: [diagnosis]}
