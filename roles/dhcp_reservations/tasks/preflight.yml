---
- name: Check the DHCP reservations
  ansible.builtin.include_role: {name: gpufleet.openshift.stages, tasks_from: for_role}
  vars: {stages_entries: [dhcp_reservations], stages_mode: plan}
