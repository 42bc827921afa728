# What `stack_state: absent` needs besides run.yml. Apply it only for that run.
# The namespaces stay with this account, since it may not list all that they hold.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gpufleet-uninstall}
rules:
  # The operators and their resources.
  - apiGroups: [nfd.openshift.io]
    resources: [nodefeaturediscoveries, nodefeaturerules]
    verbs: [delete]
  - apiGroups: [nvidia.com]
    resources: [clusterpolicies, gpuclusters, nvidiadrivers]
    verbs: [delete]
  - apiGroups: [amd.com]
    resources: [deviceconfigs]
    verbs: [delete]
  - apiGroups: [operators.coreos.com]
    resources: [operatorgroups]
    verbs: [delete]
  # Each release of an operator may bring other CRDs, so they cannot be named here.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [delete]
  # The test pods' claims.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [delete]
  # Sharing.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [gpufleet-sharing]
    verbs: [delete]
  # Pools that have no node.
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigpools]
    verbs: [delete]
  # The autoscaler, if nothing else uses it.
  - apiGroups: [autoscaling.openshift.io]
    resources: [clusterautoscalers]
    verbs: [delete]
  # The agents.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gpufleet-uninstall}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-uninstall}
subjects:
  - {kind: ServiceAccount, name: gpufleet-run, namespace: gpufleet}
