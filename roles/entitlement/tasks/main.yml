---
- name: Provide the entitlement
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_entries: [entitlement]}
