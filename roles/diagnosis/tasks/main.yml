---
- name: Diagnose the nodes
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_sequence: diagnose, stages_entries: [diagnosis]}
