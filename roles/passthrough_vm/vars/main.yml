---
__passthrough_vm_spec: "{{ lookup('gpufleet.openshift.node_specs', inventory_hostname) }}"
__passthrough_vm_is_ours: "{{ __passthrough_vm_node.provider == 'libvirt' }}"
__passthrough_vm_neighbours: >-
  {{ __passthrough_vm_batch | selectattr('hypervisor', 'eq', __passthrough_vm_node.hypervisor) | list }}
# The first node of each hypervisor makes the call for all of them, so hypervisors work side by side.
__passthrough_vm_caller: "{{ __passthrough_vm_neighbours[0].host }}"
__passthrough_vm_answer: "{{ hostvars[__passthrough_vm_caller]['__passthrough_vm_called'] }}"
__passthrough_vm_outcome: >-
  {{ __passthrough_vm_answer.vms | selectattr('name', 'eq', __passthrough_vm_node.vm.name) | first }}
