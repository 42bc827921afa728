---
- name: The settings make sense
  ansible.builtin.import_tasks: settings.yml

# Before the packages, so that a hypervisor that is refused stays as it was.
- name: The cards are set aside
  ansible.builtin.import_tasks: cards.yml
  vars:
    __passthrough_host_look_only: false
    __passthrough_host_goal: The cards are set aside, from the next boot at the latest

- name: The hypervisor has libvirt and QEMU
  ansible.builtin.include_tasks: packages.yml
  when: __passthrough_host_switches.install_packages | bool

- name: A reboot that is needed is reported
  ansible.builtin.debug:
    msg: >-
      {{ inventory_hostname }} needs a reboot: {{ passthrough_host_result.reboot_reasons | join('; ') }}.
      It runs {{ passthrough_host_result.running_vms | join(', ') or 'no VM' }}.
      Reboot it yourself, or run this again with passthrough_host_reboot=true.
  when: passthrough_host_result.reboot_required and not __passthrough_host_switches.reboot | bool
