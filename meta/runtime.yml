---
requires_ansible: ">=2.16.0"

action_groups:
  cluster:
    - metadata:
        extend_group:
          - kubernetes.core.k8s
    - amd_config
    - amd_upgrade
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
    - paused_pools
    - stale_crd

plugin_routing:
  modules:
    amd_config: {action_plugin: gpufleet.openshift.on_controller}
    amd_upgrade: {action_plugin: gpufleet.openshift.on_controller}
    cluster_access_info: {action_plugin: gpufleet.openshift.on_controller}
    cluster_entitlement: {action_plugin: gpufleet.openshift.on_controller}
    drain_info: {action_plugin: gpufleet.openshift.on_controller}
    entitlement_info: {action_plugin: gpufleet.openshift.on_controller}
    gpu_agent_sets: {action_plugin: gpufleet.openshift.on_controller}
    gpu_cluster_info: {action_plugin: gpufleet.openshift.on_controller}
    gpu_diagnosis_info: {action_plugin: gpufleet.openshift.on_controller}
    gpu_node_wait: {action_plugin: gpufleet.openshift.on_controller}
    gpu_recipe_info: {action_plugin: gpufleet.openshift.on_controller}
    gpu_smoke_test: {action_plugin: gpufleet.openshift.on_controller}
    gpu_support_bundle: {action_plugin: gpufleet.openshift.on_controller}
    gpu_tenancy_guard: {action_plugin: gpufleet.openshift.on_controller}
    gpu_tenancy_info: {action_plugin: gpufleet.openshift.on_controller}
    gpu_tenancy_test: {action_plugin: gpufleet.openshift.on_controller}
    machine_config_rollout: {action_plugin: gpufleet.openshift.on_controller}
    nfd_config: {action_plugin: gpufleet.openshift.on_controller}
    node_boot_info: {action_plugin: gpufleet.openshift.on_controller}
    node_csr: {action_plugin: gpufleet.openshift.on_controller}
    node_drain: {action_plugin: gpufleet.openshift.on_controller}
    node_presence_info: {action_plugin: gpufleet.openshift.on_controller}
    nvidia_config: {action_plugin: gpufleet.openshift.on_controller}
    nvidia_sharing: {action_plugin: gpufleet.openshift.on_controller}
    nvidia_upgrade: {action_plugin: gpufleet.openshift.on_controller}
    olm_operator: {action_plugin: gpufleet.openshift.on_controller}
    paused_pools: {action_plugin: gpufleet.openshift.on_controller}
    stale_crd: {action_plugin: gpufleet.openshift.on_controller}
