---
__node_remove_look_only: false
__node_remove_named: "{{ lookup('gpufleet.openshift.named_nodes', node_remove_nodes) }}"
__node_remove_nodes: "{{ query('gpufleet.openshift.node_specs', *ansible_play_batch) | community.general.keep_keys(target=['name', 'mac']) }}"
__node_remove_name: "{{ lookup('gpufleet.openshift.node_specs', inventory_hostname).name }}"
__node_remove_drain: "{{ node_remove_drain_result.nodes | selectattr('name', 'eq', __node_remove_name) | first }}"
__node_remove_deletion: "{{ node_remove_deletion_result.nodes | selectattr('name', 'eq', __node_remove_name) | first }}"
__node_remove_parts:
  - {name: its Node, exists: "{{ __passthrough_vm_found.node }}"}
  - {name: its VM, exists: "{{ __passthrough_vm_found.vm }}"}
  - {name: its server switched on, exists: "{{ __bare_metal_steps.power_off | default(false) }}"}
__node_remove_remains: "{{ __node_remove_parts | selectattr('exists') | map(attribute='name') | list }}"
