---
# Only for NVIDIA's operator with a GPUCluster, which does not let the platform's Prometheus find its exporter. With this
# the run's account may grant that. Apply it once the namespace exists, and change that if it has another name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gpufleet-run-monitoring, namespace: nvidia-gpu-operator}
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    resourceNames: [gpufleet-monitoring]
    verbs: [patch, delete]
  # An account can grant only what it may do itself.
  - apiGroups: [""]
    resources: [endpoints, pods, services]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gpufleet-run-monitoring, namespace: nvidia-gpu-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpufleet-run-monitoring}
subjects:
  - {kind: ServiceAccount, name: gpufleet-run, namespace: gpufleet}
