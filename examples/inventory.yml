---
all:
  hosts:
    ns1.example.com:

hypervisors:
  hosts:
    kvm-1.example.com:
      passthrough_vm_bridge: br0

gpu_nodes:
  vars:
    preflight_cluster_domain: ocp4.example.com
    dns_records_host: ns1.example.com
    dhcp_reservations_host: ns1.example.com
  hosts:
    gpu-1.ocp4.example.com:
      gpu_node_ip: 192.0.2.31
      gpu_node_hypervisor: kvm-1.example.com
      gpu_node_gpus: {model: L40S, count: 2}
    gpu-2.ocp4.example.com:
      gpu_node_ip: 192.0.2.32
      gpu_node_hypervisor: kvm-1.example.com
      gpu_node_gpus: ["0000:af:00.0"]
      gpu_node_mac: "52:54:00:12:34:56"
