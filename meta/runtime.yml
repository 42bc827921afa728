---
requires_ansible: ">=2.16.0"

action_groups:
  cluster:
    - metadata:
        extend_group:
          - kubernetes.core.k8s
    - amd_config
    - cluster_access_info
    - cluster_check
    - cluster_entitlement
    - drain_info
    - entitlement_info
    - gpu_agent_sets
    - gpu_cluster_info
    - gpu_diagnosis_info
    - gpu_node_wait
    - gpu_recipe_info
    - gpu_smoke_test
    - gpu_support_bundle
    - gpu_tenancy_guard
    - gpu_tenancy_info
    - gpu_tenancy_test
    - machine_config_rollout
    - node_boot_info
    - node_csr
    - node_drain
    - node_presence_info
    - nfd_config
    - nvidia_config
    - nvidia_sharing
    - nvidia_upgrade
    - olm_operator
    - stale_crd

plugin_routing:
  modules:
    gpu_agent_sets:
      action_plugin: gpufleet.openshift.with_progress
    cluster_entitlement:
      action_plugin: gpufleet.openshift.with_progress
    gpu_node_wait:
      action_plugin: gpufleet.openshift.with_progress
    gpu_smoke_test:
      action_plugin: gpufleet.openshift.with_progress
    gpu_tenancy_guard:
      action_plugin: gpufleet.openshift.with_progress
    gpu_tenancy_test:
      action_plugin: gpufleet.openshift.with_progress
    machine_config_rollout:
      action_plugin: gpufleet.openshift.with_progress
    node_drain:
      action_plugin: gpufleet.openshift.with_progress
    node_csr:
      action_plugin: gpufleet.openshift.with_progress
    olm_operator:
      action_plugin: gpufleet.openshift.with_progress
    nvidia_sharing:
      action_plugin: gpufleet.openshift.with_progress
    nvidia_upgrade:
      action_plugin: gpufleet.openshift.with_progress
    stale_crd:
      action_plugin: gpufleet.openshift.with_progress
