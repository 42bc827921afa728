---
# The filter _bmc_steps turns a failure of either into an error with advice.
- name: Read the BMC's systems
  community.general.redfish_info:
    category: Systems
    command: [GetSystemInventory, GetNicInventory, GetBootOverride, GetVirtualMedia]
  register: __bare_metal_systems
  failed_when: false

- name: Read the manager's virtual media, where the systems have none
  community.general.redfish_info:
    category: Manager
    command: GetVirtualMedia
  register: __bare_metal_managers
  failed_when: false
  when:
    - __bare_metal_systems.redfish_facts is defined
    - __bare_metal_systems.redfish_facts.virtual_media.entries | default([]) | map('last') | select | list | length == 0

- name: Read an iDRAC's attributes
  ansible.builtin.uri:
    url: "{{ __bare_metal_idrac_attributes }}"
  register: __bare_metal_idrac
  check_mode: false
  failed_when: false
  no_log: true # they hold its whole configuration
  when: gpufleet_stage.goal == 'installed' and __bare_metal_is_dell | bool and not __bare_metal_node.presence.registered
