---
# The filter bmc_steps turns a failure of either into an error with advice.
- name: The BMC's systems are read
  community.general.redfish_info:
    category: Systems
    command: [GetSystemInventory, GetNicInventory, GetBootOverride, GetVirtualMedia]
  register: __bare_metal_systems
  failed_when: false

- name: The manager's virtual media are read, where the systems have none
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
  when: __bare_metal_goal == 'installed' and __bare_metal_is_dell | bool and not __bare_metal_presence.registered
