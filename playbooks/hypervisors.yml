---
- name: Check the inventory
  hosts: localhost
  gather_facts: false
  tasks:
    # Ansible itself would skip the plays below and report success.
    - name: Refuse an inventory without hypervisors
      ansible.builtin.fail:
        msg: The inventory has no hosts in the group hypervisors. Put the machines that hold GPUs there.
      when: groups.hypervisors | default([]) | length == 0

- name: Set the hypervisors' GPUs aside for VMs
  hosts: hypervisors
  gather_facts: false
  tasks:
    - name: Set up the hypervisor
      ansible.builtin.import_role:
        name: gpufleet.openshift.passthrough_host
        tasks_from: prepare

# One at a time, so that the first that does not come back well ends the run.
- name: Reboot the hypervisors that need it, with consent
  hosts: hypervisors
  gather_facts: false
  serial: 1
  tasks:
    - name: Put the setup into effect
      ansible.builtin.import_role:
        name: gpufleet.openshift.passthrough_host
        tasks_from: reboot
