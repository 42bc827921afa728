---
- name: Send the BMC the command {{ __bare_metal_command }}
  community.general.redfish_command:
    category: Systems
    command: "{{ __bare_metal_command }}"
    resource_id: "{{ __bare_metal_steps.machine.system }}"

- name: Wait for the BMC to report the power as {{ __bare_metal_wanted }}
  community.general.redfish_info:
    category: Systems
    command: GetSystemInventory
  register: __bare_metal_power
  # Running out of tries would fail the task, and a shutdown is still to be forced then.
  until: __bare_metal_wanted in __bare_metal_power_now or __bare_metal_power.attempts | default(0) >= __bare_metal_looks | int
  retries: "{{ __bare_metal_looks | int + 1 }}"
  delay: "{{ __bare_metal_seconds_between_looks }}"
  failed_when: false

- name: Fail unless the power is {{ __bare_metal_wanted }}
  ansible.builtin.fail:
    msg: >-
      After {{ __bare_metal_command }}, the BMC {{ __bare_metal_settings.bmc }} still
      reports the power as {{ __bare_metal_power_now | first | default('unknown', true) }}.
      {{ __bare_metal_power.msg | default('Look at its event log, or raise bare_metal_power_timeout.') }}
  when: __bare_metal_wanted not in __bare_metal_power_now and __bare_metal_command != 'PowerGracefulShutdown'
