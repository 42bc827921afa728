---
__nfd_nodes: "{{ __nfd_settings.nodes }}"
__nfd_failure: >-
  {{ nfd_result | gpufleet.openshift.node_failure(lookup('gpufleet.openshift.node_specs', inventory_hostname).name) }}
