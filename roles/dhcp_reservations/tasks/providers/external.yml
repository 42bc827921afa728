---
- name: List the reservations to ask of the DHCP server's owner
  gpufleet.openshift._settle:
    notes: "{{ gpufleet_stage.reservations | gpufleet.openshift._table(['mac', 'ip', 'host_name', 'state']) }}"
  run_once: false
