---
- name: Install Node Feature Discovery
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_entries: [nfd]}
