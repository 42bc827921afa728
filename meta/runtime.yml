---
requires_ansible: ">=2.16.0"

action_groups:
  cluster:
    - metadata:
        extend_group:
          - kubernetes.core.k8s
    - __amd_config
    - __amd_upgrade
    - __cluster_access_info
    - __cluster_check
    - __cluster_entitlement
    - drain_info
    - entitlement_info
    - __gpu_agent_sets
    - gpu_cluster_info
    - gpu_diagnosis_info
    - __gpu_node_wait
    - __gpu_recipe_info
    - gpu_smoke_test
    - __gpu_support_bundle
    - __gpu_tenancy_guard
    - gpu_tenancy_info
    - __gpu_tenancy_test
    - machine_config_rollout
    - __node_boot_info
    - node_csr
    - __node_drain
    - __node_presence_info
    - __nfd_config
    - __nvidia_config
    - __nvidia_sharing
    - __nvidia_upgrade
    - olm_operator
    - __paused_pools
    - stale_crd

plugin_routing:
  modules:
    __amd_config: {action_plugin: gpufleet.openshift.on_controller}
    __amd_upgrade: {action_plugin: gpufleet.openshift.on_controller}
    __cluster_access_info: {action_plugin: gpufleet.openshift.on_controller}
    __cluster_entitlement: {action_plugin: gpufleet.openshift.on_controller}
    drain_info: {action_plugin: gpufleet.openshift.on_controller}
    entitlement_info: {action_plugin: gpufleet.openshift.on_controller}
    __gpu_agent_sets: {action_plugin: gpufleet.openshift.on_controller}
    gpu_cluster_info: {action_plugin: gpufleet.openshift.on_controller}
    gpu_diagnosis_info: {action_plugin: gpufleet.openshift.on_controller}
    __gpu_node_wait: {action_plugin: gpufleet.openshift.on_controller}
    __gpu_recipe_info: {action_plugin: gpufleet.openshift.on_controller}
    gpu_smoke_test: {action_plugin: gpufleet.openshift.on_controller}
    __gpu_support_bundle: {action_plugin: gpufleet.openshift.on_controller}
    __gpu_tenancy_guard: {action_plugin: gpufleet.openshift.on_controller}
    gpu_tenancy_info: {action_plugin: gpufleet.openshift.on_controller}
    __gpu_tenancy_test: {action_plugin: gpufleet.openshift.on_controller}
    machine_config_rollout: {action_plugin: gpufleet.openshift.on_controller}
    __nfd_config: {action_plugin: gpufleet.openshift.on_controller}
    __node_boot_info: {action_plugin: gpufleet.openshift.on_controller}
    node_csr: {action_plugin: gpufleet.openshift.on_controller}
    __node_drain: {action_plugin: gpufleet.openshift.on_controller}
    __node_presence_info: {action_plugin: gpufleet.openshift.on_controller}
    __nvidia_config: {action_plugin: gpufleet.openshift.on_controller}
    __nvidia_sharing: {action_plugin: gpufleet.openshift.on_controller}
    __nvidia_upgrade: {action_plugin: gpufleet.openshift.on_controller}
    olm_operator: {action_plugin: gpufleet.openshift.on_controller}
    __paused_pools: {action_plugin: gpufleet.openshift.on_controller}
    stale_crd: {action_plugin: gpufleet.openshift.on_controller}
