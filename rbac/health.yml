---
# What gpu_health and repair.yml need besides plan.yml and run.yml. A command in these pods is root on its node,
# so the plan's account never gets it. Apply it once the operator is installed. Of the two bindings, keep those of your
# vendors, and change the namespace if your operator has another.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gpufleet-health}
rules:
  # A WebSocket starts with a GET, and newer releases of Kubernetes ask for `create` too.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gpufleet-health, namespace: nvidia-gpu-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-health}
subjects:
  - {kind: ServiceAccount, name: gpufleet-run, namespace: gpufleet}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gpufleet-health, namespace: openshift-amd-gpu}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-health}
subjects:
  - {kind: ServiceAccount, name: gpufleet-run, namespace: gpufleet}
