---
requires_ansible: ">=2.16.0"

action_groups:
  cluster:
    - metadata:
        extend_group:
          - kubernetes.core.k8s
    - _report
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
    __amd_config: {action_plugin: gpufleet.openshift._module}
    __amd_upgrade: {action_plugin: gpufleet.openshift._module}
    __cluster_access_info: {action_plugin: gpufleet.openshift._module}
    __cluster_check: {action_plugin: gpufleet.openshift._module}
    __cluster_entitlement: {action_plugin: gpufleet.openshift._module}
    __gpu_agent_sets: {action_plugin: gpufleet.openshift._module}
    __gpu_node_wait: {action_plugin: gpufleet.openshift._module}
    __gpu_recipe_info: {action_plugin: gpufleet.openshift._module}
    __gpu_support_bundle: {action_plugin: gpufleet.openshift._module}
    __gpu_tenancy_guard: {action_plugin: gpufleet.openshift._module}
    __gpu_tenancy_test: {action_plugin: gpufleet.openshift._module}
    __gpu_vms_info: {action_plugin: gpufleet.openshift._module}
    __nfd_config: {action_plugin: gpufleet.openshift._module}
    __node_boot_info: {action_plugin: gpufleet.openshift._module}
    __node_drain: {action_plugin: gpufleet.openshift._module}
    __node_presence_info: {action_plugin: gpufleet.openshift._module}
    __nvidia_config: {action_plugin: gpufleet.openshift._module}
    __nvidia_sharing: {action_plugin: gpufleet.openshift._module}
    __nvidia_upgrade: {action_plugin: gpufleet.openshift._module}
    __ovirt_gpu_vm_info: {action_plugin: gpufleet.openshift._module}
    __paused_pools: {action_plugin: gpufleet.openshift._module}
    dhcp_hosts: {action_plugin: gpufleet.openshift._module}
    dns_records_info: {action_plugin: gpufleet.openshift._module}
    dnsmasq_records: {action_plugin: gpufleet.openshift._module}
    drain_info: {action_plugin: gpufleet.openshift._module}
    entitlement_info: {action_plugin: gpufleet.openshift._module}
    gpu_cluster_info: {action_plugin: gpufleet.openshift._module}
    gpu_diagnosis_info: {action_plugin: gpufleet.openshift._module}
    gpu_smoke_test: {action_plugin: gpufleet.openshift._module}
    gpu_tenancy_info: {action_plugin: gpufleet.openshift._module}
    gpu_vms: {action_plugin: gpufleet.openshift._module}
    libvirt_dhcp_hosts: {action_plugin: gpufleet.openshift._module}
    machine_config_rollout: {action_plugin: gpufleet.openshift._module}
    node_csr: {action_plugin: gpufleet.openshift._module}
    olm_operator: {action_plugin: gpufleet.openshift._module}
    stale_crd: {action_plugin: gpufleet.openshift._module}
    zone_records: {action_plugin: gpufleet.openshift._module}
