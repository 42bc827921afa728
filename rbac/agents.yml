---
# What the role gpu_agents needs besides run.yml. It lets the account run privileged pods, so apply it only for that role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gpufleet-agents}
rules:
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, create, patch, delete]
  # Backups of the DaemonSets that it retires.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [get, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: ["system:openshift:scc:privileged"]
    verbs: [bind]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gpufleet-agents}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-agents}
subjects:
  - {kind: ServiceAccount, name: gpufleet-run, namespace: gpufleet}
---
# The agent's pod is tried as a dry run in the name of the controller that would create it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gpufleet-agents, namespace: kube-system}
rules:
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [daemon-set-controller]
    verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gpufleet-agents, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpufleet-agents}
subjects:
  - {kind: ServiceAccount, name: gpufleet-run, namespace: gpufleet}
