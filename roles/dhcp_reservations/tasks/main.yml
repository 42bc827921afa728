---
- name: Add or remove the DHCP reservations
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_entries: [dhcp_reservations]}
