---
- name: Apply the drift of running VMs, with consent
  when:
    - passthrough_vm_apply_drift | default(false, true) | bool
    - __passthrough_vm_node.provider in __passthrough_vm_providers
  block:
    - name: Note the VM's drift
      ansible.builtin.set_fact:
        __passthrough_vm_drift: "{{ __passthrough_vm_outcome.drift }}"
        # For the report, since this host's next call replaces the answer for its whole hypervisor.
        __passthrough_vm_first_answer: "{{ __passthrough_vm_answer }}"
      run_once: "{{ __passthrough_vm_nobody_drifts }}"

    # An include with an item of each host's own runs for one host after the other.
    - name: Drain and change one node at a time
      ansible.builtin.include_tasks: drift.yml
      loop: ["{{ inventory_hostname }}"]
      loop_control:
        loop_var: __passthrough_vm_turn
      run_once: "{{ __passthrough_vm_nobody_drifts }}"
