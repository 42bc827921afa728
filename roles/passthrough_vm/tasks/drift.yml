---
- name: The VM's drift is applied
  when: __passthrough_vm_drift | length > 0
  vars:
    __passthrough_vm_hosts: ["{{ inventory_hostname }}"]
  block:
    - name: The change can be made
      ansible.builtin.include_tasks: converge.yml
      vars:
        __passthrough_vm_state: stopped
        __passthrough_vm_look_only: true
        __passthrough_vm_goal: The hypervisor has what the changed VM needs

    - name: Note the restart for the report
      ansible.builtin.set_fact:
        __passthrough_vm_restart: "{{ __passthrough_vm_outcome.actions + ['start it'] }}"

    - name: The node is drained
      gpufleet.openshift.__node_drain:
        nodes: [{name: "{{ __passthrough_vm_spec.name }}"}]
        discard_data: "{{ node_remove_discard_data | default(false, true) }}"
        wait_timeout: "{{ passthrough_vm_drain_timeout | default(omit, true) }}"
      register: __passthrough_vm_drain
      check_mode: "{{ __passthrough_vm_look_only or ansible_check_mode }}"
      changed_when: __passthrough_vm_drain is changed and not __passthrough_vm_look_only
      delegate_to: localhost
      become: false

    - name: The node's drain ends, so that its VM may stop
      ansible.builtin.fail:
        msg: "{{ __passthrough_vm_spec.fqdn }} keeps running as it is: {{ __passthrough_vm_drain.nodes[0].reason }}"
      when: not __passthrough_vm_drain.nodes[0].ok

    - name: The VM is off
      ansible.builtin.include_tasks: converge.yml
      vars:
        __passthrough_vm_state: halted
        __passthrough_vm_goal: The hypervisor has shut the VM down
      when: not __passthrough_vm_look_only

    - name: The VM is changed and runs again
      ansible.builtin.include_tasks: converge.yml
      vars:
        __passthrough_vm_goal: The hypervisor runs the changed VM
      when: not (__passthrough_vm_look_only or ansible_check_mode)

# Also without drift: a run that was killed after the change has left the node cordoned.
- name: The node is Ready and has its earlier cordon state
  gpufleet.openshift.__node_drain:
    nodes: [{name: "{{ __passthrough_vm_spec.name }}"}]
    state: restored
    rebooted: "{{ __passthrough_vm_drift | length > 0 }}"
    wait_timeout: "{{ passthrough_vm_drain_timeout | default(omit, true) }}"
  register: __passthrough_vm_back
  when: not __passthrough_vm_look_only
  delegate_to: localhost
  become: false

- name: The node has come back
  ansible.builtin.fail:
    msg: "{{ __passthrough_vm_spec.fqdn }}: {{ __passthrough_vm_back.nodes[0].reason }}"
  when: not __passthrough_vm_look_only and not __passthrough_vm_back.nodes[0].ok
