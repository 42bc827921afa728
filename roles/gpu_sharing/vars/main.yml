---
__gpu_sharing_all: "{{ __gpu_sharing_settings.nodes | gpufleet.openshift._with_settings }}"
# AMD nodes may inherit a mode from a group.
__gpu_sharing_nodes: >-
  {{ __gpu_sharing_all | selectattr('mode') | selectattr('vendor', 'eq', 'nvidia') | list
     | community.general.keep_keys(target=['name', 'model', 'gpu_count', 'mode', 'replicas', 'profile']) }}
__gpu_sharing_failure: >-
  {{ gpu_sharing_result | gpufleet.openshift.node_failure(lookup('gpufleet.openshift.node_specs', inventory_hostname).name) }}
