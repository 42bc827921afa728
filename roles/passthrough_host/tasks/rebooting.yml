---
# Hours may have passed while other hypervisors rebooted.
- name: Read the running VMs again
  ansible.builtin.import_tasks: cards.yml

- name: Refuse to stop running VMs without consent
  ansible.builtin.fail:
    msg: >-
      {{ inventory_hostname }} needs a reboot ({{ passthrough_host_result.reboot_reasons | join('; ') }}),
      but it runs {{ passthrough_host_result.running_vms | join(', ') }}. Drain those that are nodes and shut them down,
      or set passthrough_host_reboot_with_running_vms=true.
  when:
    - passthrough_host_result.reboot_required
    - passthrough_host_result.running_vms | length > 0
    - not __passthrough_host_switches.reboot_with_running_vms | bool

- name: Reboot the hypervisor
  ansible.builtin.reboot:
    msg: Rebooting to set GPUs aside for VMs
    reboot_timeout: "{{ __passthrough_host_timeout | int }}"
  become: true
  when: passthrough_host_result.reboot_required

# This fails if the reboot did not help, or shows an IOMMU group that the card shares with the host.
- name: Check the cards after the reboot
  ansible.builtin.import_tasks: cards.yml

- name: Fail if another reboot is needed
  ansible.builtin.fail:
    msg: >-
      {{ inventory_hostname }} has rebooted, and still {{ passthrough_host_result.reboot_reasons | join('; ') }}.
      Look at `journalctl -kb` there, and run this again.
  when: passthrough_host_result.reboot_required and not ansible_check_mode
