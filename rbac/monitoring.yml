---
# Only for an AMD GPU Operator before 1.4.1, which does not let the platform's Prometheus find its exporter. With this the
# run's account may grant that. Apply it once the operator is installed, and change the namespace if it has another.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gpufleet-run-monitoring, namespace: openshift-amd-gpu}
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
metadata: {name: gpufleet-run-monitoring, namespace: openshift-amd-gpu}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpufleet-run-monitoring}
subjects:
  - {kind: ServiceAccount, name: gpufleet-run, namespace: gpufleet}
