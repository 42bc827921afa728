---
__nfd_nodes: "{{ query('gpufleet.openshift.node_specs') }}"
__nfd_failure: >-
  {{ nfd_result | gpufleet.openshift.node_failure(lookup('gpufleet.openshift.node_specs', inventory_hostname).name) }}
