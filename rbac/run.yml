---
# What site.yml, verify.yml, upgrade.yml, repair.yml and remove.yml write.
# Apply it after plan.yml, which has what they read.
apiVersion: v1
kind: ServiceAccount
metadata: {name: gpufleet-run, namespace: gpufleet}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gpufleet-run}
rules:
  # The join. It does without nodes/proxy, with which a kubelet runs a command in any pod.
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests/approval]
    verbs: [patch]
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames: [kubernetes.io/kube-apiserver-client-kubelet, kubernetes.io/kubelet-serving]
    verbs: [approve]
  # Labels, taints, proofs, drains, repairs and removal.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # The autoscaler, for a GPU MachineSet with a range on a cluster that has none.
  - apiGroups: [autoscaling.openshift.io]
    resources: [clusterautoscalers]
    verbs: [create]
  # The operators.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create]
  - apiGroups: [operators.coreos.com]
    resources: [operatorgroups]
    verbs: [create]
  - apiGroups: [operators.coreos.com]
    resources: [subscriptions]
    verbs: [create, patch, delete]
  - apiGroups: [operators.coreos.com]
    resources: [installplans]
    verbs: [patch]
  - apiGroups: [operators.coreos.com]
    resources: [clusterserviceversions]
    verbs: [delete]
  - apiGroups: [nfd.openshift.io]
    resources: [nodefeaturediscoveries, nodefeaturerules]
    verbs: [create, patch]
  - apiGroups: [nvidia.com]
    resources: [clusterpolicies, gpuclusters, nvidiadrivers]
    verbs: [create, patch]
  - apiGroups: [amd.com]
    resources: [deviceconfigs]
    verbs: [create, patch]
  # Repairs of their stale CRDs, and of no others.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions, customresourcedefinitions/status]
    resourceNames: [nodefeaturediscoveries.nfd.openshift.io, nodefeaturerules.nfd.openshift.io, clusterpolicies.nvidia.com, deviceconfigs.amd.com]
    verbs: [patch, delete]
  # Entitlements, tuning and AMD's blacklist.
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigs]
    verbs: [create, update, delete]
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigpools]
    verbs: [create, patch]
  # The guard.
  - apiGroups: [nfd.openshift.io]
    resources: [nodefeaturerules]
    resourceNames: [gpufleet-taints]
    verbs: [delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [create]
  - apiGroups: [""]
    resources: [resourcequotas]
    resourceNames: [gpufleet-gpus]
    verbs: [patch, delete]
  - apiGroups: [infrastructure.opendatahub.io]
    resources: [hardwareprofiles]
    verbs: [create, patch, delete]
  - apiGroups: [dashboard.opendatahub.io]
    resources: [acceleratorprofiles]
    verbs: [create, patch, delete]
  # Monitoring. Add an exporter's ConfigMap if it has one already, and your operators' namespaces if they differ.
  - apiGroups: [monitoring.coreos.com]
    resources: [prometheusrules, servicemonitors]
    verbs: [create]
  - apiGroups: [monitoring.coreos.com]
    resources: [prometheusrules, servicemonitors]
    resourceNames: [gpufleet-monitoring]
    verbs: [patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [gpufleet-monitoring]
    verbs: [patch, delete]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [nvidia-gpu-operator, openshift-amd-gpu]
    verbs: [patch]
  # So that a test under load preempts no job.
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, create]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    resourceNames: [gpufleet-load-test]
    verbs: [delete]
  # Sharing. Add the device plugin's ConfigMap if it has one already.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [gpufleet-sharing]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gpufleet-run}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-run}
subjects:
  - {kind: ServiceAccount, name: gpufleet-run, namespace: gpufleet}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gpufleet-run, namespace: gpufleet}
rules:
  # Test pods, backups, and the guard's ledger.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [secrets, serviceaccounts]
    verbs: [create]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gpufleet-run, namespace: gpufleet}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpufleet-run}
subjects:
  - {kind: ServiceAccount, name: gpufleet-run, namespace: gpufleet}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gpufleet-run, namespace: openshift-machine-api}
rules:
  # Only for gpu_machine_sets, and the guard's taint in those.
  - apiGroups: [machine.openshift.io]
    resources: [machinesets]
    verbs: [create, patch, delete]
  - apiGroups: [machine.openshift.io]
    resources: [machines]
    verbs: [patch, delete]
  - apiGroups: [autoscaling.openshift.io]
    resources: [machineautoscalers]
    verbs: [create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gpufleet-run, namespace: openshift-machine-api}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpufleet-run}
subjects:
  - {kind: ServiceAccount, name: gpufleet-run, namespace: gpufleet}
