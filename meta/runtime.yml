---
requires_ansible: ">=2.16.0"

action_groups:
  cluster:
    - metadata:
        extend_group:
          - kubernetes.core.k8s
    - _report
    - _amd_config
    - _amd_upgrade
    - _cluster_access_info
    - _cluster_check
    - _cluster_entitlement
    - cluster_upgrade_info
    - drain_info
    - entitlement_info
    - _gitops_tree
    - _gpu_agent_sets
    - gpu_cluster_info
    - gpu_diagnosis_info
    - gpu_machine_set
    - _gpu_machine_set_info
    - gpu_health_info
    - _gpu_monitoring
    - _gpu_node_search
    - _gpu_node_wait
    - _gpu_recipe_info
    - gpu_smoke_test
    - _gpu_support_bundle
    - _gpu_tenancy_guard
    - gpu_tenancy_info
    - _gpu_tenancy_test
    - machine_config_rollout
    - _node_boot_info
    - node_csr
    - _node_drain
    - _node_presence_info
    - _gpu_load_test
    - _node_repair
    - _nfd_config
    - _nvidia_config
    - _nvidia_sharing
    - _nvidia_upgrade
    - olm_operator
    - _paused_pools
    - _settings_check
    - _stack_removal
    - _vsphere_cloud_info
    - stale_crd

plugin_routing:
  modules:
    _amd_config: {action_plugin: gpufleet.openshift._module}
    _amd_upgrade: {action_plugin: gpufleet.openshift._module}
    _cluster_access_info: {action_plugin: gpufleet.openshift._module}
    _cluster_check: {action_plugin: gpufleet.openshift._module}
    _cluster_entitlement: {action_plugin: gpufleet.openshift._module}
    _gitops_tree: {action_plugin: gpufleet.openshift._module}
    _gpu_agent_sets: {action_plugin: gpufleet.openshift._module}
    _gpu_monitoring: {action_plugin: gpufleet.openshift._module}
    _gpu_node_search: {action_plugin: gpufleet.openshift._module}
    _gpu_node_wait: {action_plugin: gpufleet.openshift._module}
    _gpu_recipe_info: {action_plugin: gpufleet.openshift._module}
    _gpu_support_bundle: {action_plugin: gpufleet.openshift._module}
    _gpu_tenancy_guard: {action_plugin: gpufleet.openshift._module}
    _gpu_tenancy_test: {action_plugin: gpufleet.openshift._module}
    _gpu_load_test: {action_plugin: gpufleet.openshift._module}
    _gpu_vms_info: {action_plugin: gpufleet.openshift._module}
    _kubevirt_vms: {action_plugin: gpufleet.openshift._module}
    _nfd_config: {action_plugin: gpufleet.openshift._module}
    _node_boot_info: {action_plugin: gpufleet.openshift._module}
    _node_drain: {action_plugin: gpufleet.openshift._module}
    _node_presence_info: {action_plugin: gpufleet.openshift._module}
    _node_repair: {action_plugin: gpufleet.openshift._module}
    _nvidia_config: {action_plugin: gpufleet.openshift._module}
    _nvidia_sharing: {action_plugin: gpufleet.openshift._module}
    _nvidia_upgrade: {action_plugin: gpufleet.openshift._module}
    _ovirt_gpu_vm_info: {action_plugin: gpufleet.openshift._module}
    _paused_pools: {action_plugin: gpufleet.openshift._module}
    _settings_check: {action_plugin: gpufleet.openshift._module}
    _stack_removal: {action_plugin: gpufleet.openshift._module}
    _vsphere_cloud_info: {action_plugin: gpufleet.openshift._module}
    _vsphere_vms: {action_plugin: gpufleet.openshift._module}
    cluster_upgrade_info: {action_plugin: gpufleet.openshift._module}
    dhcp_hosts: {action_plugin: gpufleet.openshift._module}
    dns_records_info: {action_plugin: gpufleet.openshift._module}
    dnsmasq_records: {action_plugin: gpufleet.openshift._module}
    drain_info: {action_plugin: gpufleet.openshift._module}
    entitlement_info: {action_plugin: gpufleet.openshift._module}
    gpu_cluster_info: {action_plugin: gpufleet.openshift._module}
    gpu_diagnosis_info: {action_plugin: gpufleet.openshift._module}
    _gpu_machine_set_info: {action_plugin: gpufleet.openshift._module}
    gpu_machine_set: {action_plugin: gpufleet.openshift._module}
    gpu_health_info: {action_plugin: gpufleet.openshift._module}
    gpu_smoke_test: {action_plugin: gpufleet.openshift._module}
    gpu_tenancy_info: {action_plugin: gpufleet.openshift._module}
    gpu_vms: {action_plugin: gpufleet.openshift._module}
    libvirt_dhcp_hosts: {action_plugin: gpufleet.openshift._module}
    machine_config_rollout: {action_plugin: gpufleet.openshift._module}
    node_csr: {action_plugin: gpufleet.openshift._module}
    olm_operator: {action_plugin: gpufleet.openshift._module}
    stale_crd: {action_plugin: gpufleet.openshift._module}
    zone_records: {action_plugin: gpufleet.openshift._module}
