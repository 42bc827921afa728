---
- name: Ask the machine to shut down
  ansible.builtin.import_tasks: power.yml
  vars:
    __bare_metal_command: PowerGracefulShutdown
    __bare_metal_wanted: "Off"
  when: __bare_metal_steps.power_off

- name: Switch off a machine that did not shut down
  ansible.builtin.include_tasks: power.yml
  vars:
    __bare_metal_command: PowerForceOff
    __bare_metal_wanted: "Off"
  when: __bare_metal_steps.power_off and 'Off' not in __bare_metal_power_now

- name: Eject the virtual CD
  community.general.redfish_command:
    category: "{{ __bare_metal_steps.machine.media_category }}"
    resource_id: "{{ __bare_metal_steps.machine.media_resource }}"
    command: VirtualMediaEject
    virtual_media:
      image_url: "{{ item }}"
  loop: "{{ __bare_metal_steps.eject }}"

- name: Prepare the installation
  when: __bare_metal_steps.install
  block:
    - name: Prepare a Dell server's boot
      ansible.builtin.include_tasks: idrac.yml
      when: __bare_metal_steps.machine.is_idrac

    - name: Insert the ISO
      when: not __bare_metal_steps.machine.is_idrac
      community.general.redfish_command:
        category: "{{ __bare_metal_steps.machine.media_category }}"
        resource_id: "{{ __bare_metal_steps.machine.media_resource }}"
        command: VirtualMediaInsert
        virtual_media:
          image_url: "{{ __bare_metal_settings.iso }}"
          media_types: [CD, DVD]
          username: "{{ bare_metal_iso_username | default(omit, true) }}"
          password: "{{ bare_metal_iso_password | default(omit, true) }}"

    - name: Set the next boot to the virtual CD
      when: not __bare_metal_steps.machine.is_idrac
      community.general.redfish_command:
        category: Systems
        resource_id: "{{ __bare_metal_steps.machine.system }}"
        command: SetOneTimeBoot
        bootdevice: "{{ __bare_metal_settings.boot_device }}"

    - name: Read both back
      ansible.builtin.import_tasks: read.yml

    - name: Fail if the BMC ignored a command
      vars:
        __bare_metal_armed: >-
          {{ __bare_metal_systems | gpufleet.openshift._bmc_steps(__bare_metal_managers, 'armed', __bare_metal_node.mac,
               __bare_metal_node.presence, __bare_metal_settings, idrac=__bare_metal_idrac) }}
      ansible.builtin.fail:
        msg: "{{ __bare_metal_armed.problem }}"
      when: "'problem' in __bare_metal_armed"

- name: Switch the machine on
  ansible.builtin.import_tasks: power.yml
  vars:
    __bare_metal_command: PowerOn
    __bare_metal_wanted: "On"
  when: __bare_metal_steps.power_on
