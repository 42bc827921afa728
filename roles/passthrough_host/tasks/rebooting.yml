---
# Hours may have passed while other hypervisors rebooted.
- name: The hypervisor is looked at again
  ansible.builtin.import_tasks: cards.yml
  vars:
    __passthrough_host_look_only: "{{ ansible_check_mode }}"
    __passthrough_host_goal: The hypervisor's running VMs are known

- name: No running VM is stopped without consent
  ansible.builtin.fail:
    msg: >-
      {{ inventory_hostname }} needs a reboot ({{ passthrough_host_result.reboot_reasons | join('; ') }}),
      but it runs {{ passthrough_host_result.running_vms | join(', ') }}. Drain those that are nodes and shut them down,
      or set passthrough_host_reboot_with_running_vms=true.
  when:
    - passthrough_host_result.reboot_required
    - passthrough_host_result.running_vms | length > 0
    - not __passthrough_host_switches.reboot_with_running_vms | bool

- name: The hypervisor has rebooted
  ansible.builtin.reboot:
    msg: Rebooting to set GPUs aside for VMs
    reboot_timeout: "{{ __passthrough_host_timeout | int }}"
  become: true
  when: passthrough_host_result.reboot_required

# This fails if the reboot did not help, or shows an IOMMU group that the card shares with the host.
- name: The reboot has helped
  ansible.builtin.import_tasks: cards.yml
  vars:
    __passthrough_host_look_only: "{{ ansible_check_mode }}"
    __passthrough_host_goal: The cards are on vfio-pci

- name: No further reboot is needed
  ansible.builtin.fail:
    msg: >-
      {{ inventory_hostname }} has rebooted, and still {{ passthrough_host_result.reboot_reasons | join('; ') }}.
      Look at `journalctl -kb` there, and run this again.
  when: passthrough_host_result.reboot_required and not ansible_check_mode
