# The accounts of gpu_node_provider: kubevirt. Apply this to the HOST cluster. If passthrough_vm_kubevirt_namespace is
# another, replace gpufleet-vms. `gpufleet-vms-plan` only reads; it can read the VMs' Ignition, as a plan compares that.
# The namespace is not in this file, so that `oc delete -f` takes away the accounts and not the VMs and their disks.
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: gpufleet-vms-plan, namespace: gpufleet-vms}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: gpufleet-vms-run, namespace: gpufleet-vms}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gpufleet-vms-read}
rules:
  - apiGroups: [config.openshift.io]
    resources: [clusterversions, infrastructures]
    verbs: [get]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # Pods and VMs of every namespace hold cards and MACs.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines]
    verbs: [list]
  - apiGroups: [hco.kubevirt.io]
    resources: [hyperconvergeds]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list]
  - apiGroups: [k8s.cni.cncf.io]
    resources: [network-attachment-definitions]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gpufleet-vms-read}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-vms-read}
subjects:
  - {kind: ServiceAccount, name: gpufleet-vms-plan, namespace: gpufleet-vms}
  - {kind: ServiceAccount, name: gpufleet-vms-run, namespace: gpufleet-vms}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gpufleet-vms-plan, namespace: gpufleet-vms}
rules:
  - apiGroups: [kubevirt.io]
    resources: [virtualmachineinstances]
    verbs: [list]
  - apiGroups: [cdi.kubevirt.io]
    resources: [datavolumes]
    verbs: [get]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gpufleet-vms-plan, namespace: gpufleet-vms}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpufleet-vms-plan}
subjects:
  - {kind: ServiceAccount, name: gpufleet-vms-plan, namespace: gpufleet-vms}
  - {kind: ServiceAccount, name: gpufleet-vms-run, namespace: gpufleet-vms}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gpufleet-vms-run, namespace: gpufleet-vms}
rules:
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines]
    verbs: [get, watch, create, patch, delete]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachineinstances]
    verbs: [watch]
  - apiGroups: [cdi.kubevirt.io]
    resources: [datavolumes]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch, patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gpufleet-vms-run, namespace: gpufleet-vms}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpufleet-vms-run}
subjects:
  - {kind: ServiceAccount, name: gpufleet-vms-run, namespace: gpufleet-vms}
