---
__recipes_looking: false
__recipes_installed: false
__recipes_judging: false
__recipes_failure: >-
  {{ recipes_result | gpufleet.openshift.node_failure(lookup('gpufleet.openshift.node_specs', inventory_hostname).name) }}
