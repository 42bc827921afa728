---
- name: Add or remove the DNS records
  ansible.builtin.include_role: {name: gpufleet.openshift.stages, tasks_from: for_role}
  vars: {stages_entries: [dns_records]}
