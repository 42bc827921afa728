---
__nfd_nodes: "{{ __nfd_settings.nodes }}"
__nfd_unknown: "{{ __nfd_nodes | selectattr('vendor_is_assumed') | community.general.keep_keys(target=['name']) }}"
__nfd_known: "{{ __nfd_nodes | rejectattr('vendor_is_assumed') | community.general.keep_keys(target=['name', 'vendor']) }}"
__nfd_failure: >-
  {{ nfd_result | gpufleet.openshift.node_failure(lookup('gpufleet.openshift.node_specs', inventory_hostname).name) }}
