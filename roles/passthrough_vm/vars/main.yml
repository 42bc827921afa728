---
__passthrough_vm_actions:
  present: Create the VMs
  stopped: Plan the change of the VMs
  halted: Shut the VMs down
  absent: Remove the VMs
  started: Start the VMs
  restarted: Switch the VMs off and on
  listed: Read the cards and their holders
__passthrough_vm_no_nodes:
  {goal: listed, nodes: [], vms: [], cluster: null, cluster_images: [], platform: {}, server: localhost, predicts: true}
__passthrough_vm_boots: "{{ gpufleet_stage.goal in ['present', 'stopped'] }}"
__passthrough_vm_outcome: "{{ __passthrough_vm_result.vms | selectattr('name', 'eq', gpufleet_stage.nodes[0].fqdn) | first }}"
__passthrough_vm_ovirt_auth: "{{ passthrough_vm_ovirt_auth | default({}, true) }}"
# Seconds for ovirt_vm to reach each state. A new VM's disk is copied.
__passthrough_vm_ovirt_timeouts: {present: 1800, running: 600, stopped: 180, absent: 600}
__passthrough_vm_part_errors: >-
  {{ (__passthrough_vm_disk_calls.results + __passthrough_vm_nic_calls.results)
     | selectattr('msg', 'defined') | map(attribute='msg') | list }}
__passthrough_vm_call_errors: >-
  {{ __passthrough_vm_part_errors
     + __passthrough_vm_vm_calls.results | selectattr('msg', 'defined') | map(attribute='msg') | list }}
