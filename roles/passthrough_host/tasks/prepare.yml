---
- name: Check the settings
  ansible.builtin.import_tasks: settings.yml

# Before the packages, so that a hypervisor that is refused stays as it was.
- name: Set the cards aside
  ansible.builtin.import_tasks: cards.yml

- name: Install libvirt and QEMU
  ansible.builtin.include_tasks: packages.yml
  when: __passthrough_host_switches.install_packages | bool

- name: Report a reboot that is needed
  ansible.builtin.debug:
    msg: >-
      {{ inventory_hostname }} needs a reboot: {{ passthrough_host_result.reboot_reasons | join('; ') }}.
      It runs {{ passthrough_host_result.running_vms | join(', ') or 'no VM' }}.
      Reboot it yourself, or run this again with passthrough_host_reboot=true.
  when: passthrough_host_result.reboot_required and not __passthrough_host_switches.reboot | bool
