---
- name: Check the DNS records
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_entries: [dns_records], stages_mode: plan}
