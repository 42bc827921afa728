---
- name: Edit the DHCP server's files
  gpufleet.openshift.dhcp_hosts:
    hosts: "{{ gpufleet_stage.reservations }}"
    format: "{{ gpufleet_step.provider }}"
    path: "{{ dhcp_reservations_config or __dhcp_reservations_usual.config }}"
    service: "{{ dhcp_reservations_service or (omit if dhcp_reservations_restart_command else __dhcp_reservations_usual.service) }}"
    restart_command: "{{ dhcp_reservations_restart_command or omit }}"
    ask_dns: "{{ gpufleet_stage.settings.ask_dns }}"
    replace: "{{ gpufleet_stage.settings.replace }}"
    edit_generated: "{{ dhcp_reservations_edit_generated or omit }}"
    on_conflict: skip
  run_once: false
  delegate_to: "{{ gpufleet_stage.server }}"
  become: "{{ gpufleet_stage.settings.become | default(false) }}"
