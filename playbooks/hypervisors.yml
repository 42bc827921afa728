---
- name: There are hypervisors to set up
  hosts: localhost
  gather_facts: false
  tasks:
    # Ansible itself would skip the plays below and report success.
    - name: The inventory has hypervisors
      ansible.builtin.fail:
        msg: The inventory has no hosts in the group hypervisors. Put the machines that hold GPUs there.
      when: groups.hypervisors | default([]) | length == 0

- name: The hypervisors set their GPUs aside for VMs
  hosts: hypervisors
  gather_facts: false
  tasks:
    - name: The hypervisor is set up
      ansible.builtin.import_role:
        name: gpufleet.openshift.passthrough_host
        tasks_from: prepare

# One at a time, so that the first that does not come back well ends the run.
- name: The hypervisors that need it have rebooted, with consent
  hosts: hypervisors
  gather_facts: false
  serial: 1
  tasks:
    - name: The setup is in effect
      ansible.builtin.import_role:
        name: gpufleet.openshift.passthrough_host
        tasks_from: reboot
