---
__bare_metal_node: "{{ gpufleet_stage.nodes[0] }}"
__bare_metal_typed:
  bmc: "{{ bare_metal_bmc }}"
  has_credentials: "{{ bare_metal_username not in ['', none] and bare_metal_password not in ['', none] }}"
  iso: "{{ bare_metal_iso }}"
  serial: "{{ bare_metal_serial }}"
  boot_device: "{{ bare_metal_boot_device }}"
  validate_certs: "{{ bare_metal_validate_certs }}"
__bare_metal_settings: "{{ __bare_metal_typed | gpufleet.openshift._bmc_settings }}"
__bare_metal_is_dell: >-
  {{ __bare_metal_systems.redfish_facts.system.entries | default([]) | map('last') | map(attribute='Manufacturer', default='')
     | map('string') | select('match', 'Dell') | list | length > 0 }}
__bare_metal_idrac_attributes: https://{{ __bare_metal_settings.bmc }}/redfish/v1/Managers/iDRAC.Embedded.1/Oem/Dell/DellAttributes/iDRAC.Embedded.1
__bare_metal_seconds_between_looks: 2
__bare_metal_looks: "{{ (bare_metal_power_timeout | default(300, true) | int) // (__bare_metal_seconds_between_looks + 1) + 1 }}"
__bare_metal_power_now: >-
  {{ __bare_metal_power.redfish_facts.system.entries | default([]) | map('last')
     | selectattr('Id', 'eq', __bare_metal_steps.machine.system) | map(attribute='PowerState', default='') | list }}
