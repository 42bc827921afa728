---
- name: Upgrade the operator and the drivers
  ansible.builtin.include_role: {name: gpufleet.openshift.stages, tasks_from: for_role}
  vars: {stages_sequence: upgrade, stages_entries: [nvidia_operator]}
