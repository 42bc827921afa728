---
__passthrough_vm_spec: "{{ lookup('gpufleet.openshift.node_specs', inventory_hostname) }}"
__passthrough_vm_providers: [libvirt, ovirt]
__passthrough_vm_hosts: "{{ ansible_play_batch }}"
__passthrough_vm_look_only: false
__passthrough_vm_state: present
__passthrough_vm_boots: "{{ __passthrough_vm_state in ['present', 'stopped'] }}"
# A VM that is where the inventory says while its Node is at work needs no search, unless it is to be removed.
__passthrough_vm_at_work: >-
  {{ __passthrough_vm_cluster.nodes | selectattr('ready') | rejectattr('drained_for') | map(attribute='name')
     | intersect(__passthrough_vm_settings.nodes | selectattr('hypervisor') | map(attribute='name')) }}
__passthrough_vm_unlocated: >-
  {{ __passthrough_vm_settings.nodes | rejectattr('host', 'in', __passthrough_vm_searched | default([]))
     | rejectattr('name', 'in', [] if __passthrough_vm_state == 'absent' else __passthrough_vm_at_work) | list }}
__passthrough_vm_misplaced: {}
__passthrough_vm_neighbours: >-
  {{ __passthrough_vm_batch | selectattr('provider', 'eq', __passthrough_vm_node.provider)
     | selectattr('hypervisor', 'eq', __passthrough_vm_node.hypervisor) | list }}
# The first node of each hypervisor makes the call for all of them, so hypervisors work side by side.
__passthrough_vm_caller: "{{ __passthrough_vm_neighbours[0].host }}"
__passthrough_vm_answer: "{{ hostvars[__passthrough_vm_caller]['__passthrough_vm_called'] }}"
__passthrough_vm_outcome: >-
  {{ __passthrough_vm_answer.vms | selectattr('name', 'eq', __passthrough_vm_node.vm.name) | first }}
__passthrough_vm_failure: >-
  {{ __passthrough_vm_node.vm.name }} on the hypervisor {{ __passthrough_vm_node.hypervisor }}:
  {{ 'The hypervisor is unreachable.' if __passthrough_vm_answer is unreachable else '' }}
  {{ __passthrough_vm_answer.msg if __passthrough_vm_answer.vms is undefined else __passthrough_vm_outcome.reason }}

__passthrough_vm_ovirt_auth: "{{ passthrough_vm_ovirt_auth | default({}, true) }}"
# Seconds for ovirt_vm to reach each state. A new VM's disk is copied.
__passthrough_vm_ovirt_timeouts: {present: 1800, running: 600, stopped: 180, absent: 600}
__passthrough_vm_part_errors: >-
  {{ (__passthrough_vm_disk_calls.results + __passthrough_vm_nic_calls.results)
     | selectattr('msg', 'defined') | map(attribute='msg') | list }}
__passthrough_vm_call_errors: >-
  {{ __passthrough_vm_part_errors
     + __passthrough_vm_vm_calls.results | selectattr('msg', 'defined') | map(attribute='msg') | list }}
__passthrough_vm_nobody_drifts: "{{ __passthrough_vm_batch | default([]) | selectattr('applies_drift') | list | length == 0 }}"
