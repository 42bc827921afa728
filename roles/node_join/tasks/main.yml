---
- name: Join the nodes
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_entries: [node_join]}
