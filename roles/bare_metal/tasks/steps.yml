---
- name: The machine is asked to shut down
  ansible.builtin.import_tasks: power.yml
  vars:
    __bare_metal_command: PowerGracefulShutdown
    __bare_metal_wanted: "Off"
  when: __bare_metal_steps.power_off

- name: A machine that did not shut down is switched off
  ansible.builtin.include_tasks: power.yml
  vars:
    __bare_metal_command: PowerForceOff
    __bare_metal_wanted: "Off"
  when: __bare_metal_steps.power_off and 'Off' not in __bare_metal_power_now

- name: The virtual CD is ejected
  community.general.redfish_command:
    category: "{{ __bare_metal_steps.machine.media_category }}"
    resource_id: "{{ __bare_metal_steps.machine.media_resource }}"
    command: VirtualMediaEject
    virtual_media:
      image_url: "{{ item }}"
  loop: "{{ __bare_metal_steps.eject }}"

- name: The machine's next boot installs it
  when: __bare_metal_steps.install
  block:
    - name: Prepare a Dell server's boot
      ansible.builtin.include_tasks: idrac.yml
      when: __bare_metal_steps.machine.is_idrac

    - name: The virtual CD holds the ISO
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

    - name: The next boot is from the virtual CD
      when: not __bare_metal_steps.machine.is_idrac
      community.general.redfish_command:
        category: Systems
        resource_id: "{{ __bare_metal_steps.machine.system }}"
        command: SetOneTimeBoot
        bootdevice: "{{ __bare_metal_settings.boot_device }}"

    - name: Both are read back
      ansible.builtin.import_tasks: read.yml

    - name: The BMC has done what it was told
      vars:
        __bare_metal_armed: >-
          {{ __bare_metal_systems | gpufleet.openshift.bmc_steps(__bare_metal_managers, 'armed', __bare_metal_node.mac,
               __bare_metal_presence, __bare_metal_settings, idrac=__bare_metal_idrac) }}
      ansible.builtin.fail:
        msg: "{{ __bare_metal_node.fqdn }}: {{ __bare_metal_armed.problem }}"
      when: "'problem' in __bare_metal_armed"

- name: The machine is on
  ansible.builtin.import_tasks: power.yml
  vars:
    __bare_metal_command: PowerOn
    __bare_metal_wanted: "On"
  when: __bare_metal_steps.power_on
