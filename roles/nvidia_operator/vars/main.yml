---
__nvidia_operator_nodes: "{{ __nvidia_operator_settings.nodes | selectattr('vendor', 'eq', 'nvidia') }}"
__nvidia_operator_driver:
  version: "{{ nvidia_operator_driver_version }}"
  repository: "{{ nvidia_operator_driver_repository }}"
  image: "{{ nvidia_operator_driver_image }}"
  kernel_module_type: "{{ nvidia_operator_kernel_module_type }}"
__nvidia_operator_failure: >-
  {{ nvidia_operator_result | gpufleet.openshift.node_failure(lookup('gpufleet.openshift.node_specs', inventory_hostname).name) }}
__nvidia_operator_shared: >-
  {{ __nvidia_operator_sharing.nodes | default([]) | selectattr('settings.mode') | map(attribute='name') | list }}
