---
- name: Check the join
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_entries: [node_join], stages_mode: plan}
