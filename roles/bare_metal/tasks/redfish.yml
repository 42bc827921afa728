---
- name: The machine's state is known
  ansible.builtin.import_tasks: read.yml

- name: The machine's steps are known
  ansible.builtin.set_fact:
    __bare_metal_steps: >-
      {{ __bare_metal_systems | gpufleet.openshift.bmc_steps(__bare_metal_managers, __bare_metal_goal, __bare_metal_node.mac,
           __bare_metal_presence, __bare_metal_settings, __bare_metal_consent, __bare_metal_idrac) }}

# No mistake of the inventory's, so even in preflight it stops only this node.
- name: The BMC answers
  ansible.builtin.fail:
    msg: "{{ __bare_metal_node.fqdn }}: {{ __bare_metal_steps.problem }}"
  any_errors_fatal: false
  when: __bare_metal_systems.redfish_facts is undefined

- name: It is the intended machine, and nothing stands in the way
  ansible.builtin.fail:
    msg: "{{ __bare_metal_node.fqdn }}: {{ __bare_metal_steps.problem }}"
  when: "'problem' in __bare_metal_steps"

- name: Say how to start a stuck installation over
  ansible.builtin.debug:
    msg: >-
      {{ __bare_metal_node.fqdn }} is on with the ISO in, and is left to finish. An ISO that is more than a day old may
      have expired, and then installs nothing. If so, make a new one and switch the server off. {{ __bare_metal_consent.advice }}
  when: __bare_metal_goal == 'installed' and __bare_metal_steps.holds_iso and not (__bare_metal_steps.install or __bare_metal_presence.asking)

# redfish_command has no check mode, so this is the plan.
- name: The machine's steps are shown
  ansible.builtin.debug:
    msg: "{{ __bare_metal_steps.told }}"
  changed_when: ansible_check_mode
  when: __bare_metal_steps.told | length > 0 and not __bare_metal_look_only

- name: The machine's steps are taken
  ansible.builtin.include_tasks: steps.yml
  when: __bare_metal_steps.told | length > 0 and not (__bare_metal_look_only or ansible_check_mode)
