---
- name: Check the upgrade
  ansible.builtin.include_role: {name: gpufleet.openshift.stages, tasks_from: for_role}
  vars: {stages_sequence: upgrade_check, stages_entries: [upgrade_check]}
