---
__node_remove_look_only: false
__node_remove_named: "{{ lookup('gpufleet.openshift.named_nodes', node_remove_nodes) }}"
__node_remove_nodes: "{{ query('gpufleet.openshift.node_specs', *ansible_play_batch) | community.general.keep_keys(target=['name', 'mac']) }}"
__node_remove_name: "{{ lookup('gpufleet.openshift.node_specs', inventory_hostname).name }}"
__node_remove_drain: "{{ node_remove_drain_result.nodes | selectattr('name', 'eq', __node_remove_name) | first }}"
__node_remove_deletion: "{{ node_remove_deletion_result.nodes | selectattr('name', 'eq', __node_remove_name) | first }}"
