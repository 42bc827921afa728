---
- name: Upgrade the operator and the drivers
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_sequence: upgrade, stages_entries: [nvidia_operator]}
