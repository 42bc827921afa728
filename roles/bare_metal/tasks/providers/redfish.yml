---
- name: Check the BMC's settings and the consent to install
  gpufleet.openshift._settle:
    reason: "{{ (gpufleet_stage.goal == 'installed' and gpufleet_stage.install_consent.problem) or __bare_metal_settings.problem | default('') }}"
  run_once: false

- name: Manage the machine through its BMC
  run_once: false
  delegate_to: "{{ bare_metal_delegate | default('localhost', true) }}"
  module_defaults:
    community.general.redfish_info: &bmc
      baseuri: "{{ __bare_metal_settings.bmc }}"
      username: "{{ bare_metal_username }}"
      password: "{{ bare_metal_password }}"
      # community.general before 10.6 lacks both options, and checks nothing.
      validate_certs: "{{ __bare_metal_settings.validate_certs or omit }}"
      ca_path: "{{ bare_metal_ca_path | default(omit, true) }}"
      timeout: 60
    community.general.redfish_command: *bmc
    ansible.builtin.uri:
      url_username: "{{ bare_metal_username }}"
      url_password: "{{ bare_metal_password }}"
      force_basic_auth: true
      validate_certs: "{{ __bare_metal_settings.validate_certs }}"
      ca_path: "{{ bare_metal_ca_path | default(omit, true) }}"
      body_format: json
      follow_redirects: none
      timeout: 60
  block:
    - name: Read the machine's state
      ansible.builtin.import_tasks: read.yml

    - name: Plan the machine's steps
      ansible.builtin.set_fact:
        __bare_metal_steps: >-
          {{ __bare_metal_systems | gpufleet.openshift._bmc_steps(__bare_metal_managers, gpufleet_stage.goal, __bare_metal_node.mac,
               __bare_metal_node.presence, __bare_metal_settings, gpufleet_stage.install_consent, __bare_metal_idrac) }}

    # redfish_command has no check mode, so this is the plan.
    - name: Record the machine's steps
      gpufleet.openshift._settle:
        reason: "{{ __bare_metal_steps.problem | default('') }}"
        unreachable: "{{ __bare_metal_systems.redfish_facts is undefined }}"
        changes: "{{ __bare_metal_steps.told | default([]) }}"
        notes: "{{ __bare_metal_steps | gpufleet.openshift._bmc_notes(__bare_metal_node, gpufleet_stage.goal, gpufleet_stage.install_consent) }}"
        learned:
          holds_iso: "{{ gpufleet_stage.goal == 'ejected' or __bare_metal_steps.holds_iso | default(false) }}"
          is_on: "{{ __bare_metal_steps.power_off | default(false) }}"

    - name: Take the machine's steps
      ansible.builtin.include_tasks: steps.yml
      when: __bare_metal_steps.told | length > 0 and not gpufleet_stage.predicts
  rescue:
    - name: Record the failure
      gpufleet.openshift._settle: {result: "{{ ansible_failed_result }}"}
