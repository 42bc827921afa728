---
__smoke_test_failure: >-
  {{ smoke_test_result | gpufleet.openshift.node_failure(lookup('gpufleet.openshift.node_specs', inventory_hostname).name) }}
