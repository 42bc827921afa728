---
__amd_operator_nodes: "{{ __amd_operator_settings.nodes | selectattr('vendor', 'eq', 'amd') }}"
__amd_operator_failure: >-
  {{ amd_operator_result | gpufleet.openshift.node_failure(lookup('gpufleet.openshift.node_specs', inventory_hostname).name) }}
