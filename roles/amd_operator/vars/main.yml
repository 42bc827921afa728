---
__amd_operator_nodes: "{{ __amd_operator_settings.nodes | selectattr('vendor', 'eq', 'amd') }}"
# The operator upgrades one node after another.
__amd_operator_timeout: "{{ amd_operator_gpu_timeout | int * (__amd_operator_plan.restarts | length or 1) }}"
__amd_operator_failure: >-
  {{ amd_operator_result | gpufleet.openshift.node_failure(lookup('gpufleet.openshift.node_specs', inventory_hostname).name) }}
