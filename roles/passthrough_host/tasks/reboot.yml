---
- name: Reboot the hypervisor, if needed and allowed
  ansible.builtin.include_tasks: rebooting.yml
  when:
    - __passthrough_host_switches.reboot | bool
    - passthrough_host_result.reboot_required | default(true)
