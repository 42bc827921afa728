---
# All that plan.yml, diagnose.yml, upgrade_check.yml and render.yml need.
# It writes nothing, but reads pod logs, MachineConfigs and three Secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: gpufleet
  labels: {app.kubernetes.io/managed-by: gpufleet.openshift, pod-security.kubernetes.io/enforce: restricted}
  annotations: {openshift.io/node-selector: ""}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: gpufleet-plan, namespace: gpufleet}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gpufleet-plan}
rules:
  - apiGroups: [""]
    resources: [configmaps, events, namespaces, nodes, persistentvolumes, pods, replicationcontrollers, resourcequotas, serviceaccounts]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [build.openshift.io]
    resources: [builds]
    verbs: [get, list, watch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [get, list, watch]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [get, list, watch]
  - apiGroups: [config.openshift.io]
    resources: [clusterversions, infrastructures, proxies]
    verbs: [get, list, watch]
  - apiGroups: [quota.openshift.io]
    resources: [clusterresourcequotas]
    verbs: [get, list, watch]
  - apiGroups: [image.openshift.io]
    resources: [imagestreams]
    verbs: [get, list, watch]
  - apiGroups: [imageregistry.operator.openshift.io]
    resources: [configs]
    verbs: [get, list, watch]
  - apiGroups: [operator.openshift.io]
    resources: [machineconfigurations]
    verbs: [get, list, watch]
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigpools, machineconfigs]
    verbs: [get, list, watch]
  - apiGroups: [machine.openshift.io]
    resources: [machines, machinesets]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling.openshift.io]
    resources: [clusterautoscalers, machineautoscalers]
    verbs: [get, list, watch]
  - apiGroups: [metal3.io]
    resources: [baremetalhosts]
    verbs: [get, list, watch]
  - apiGroups: [ceph.rook.io]
    resources: [cephclusters]
    verbs: [get, list, watch]
  - apiGroups: [argoproj.io]
    resources: [applications]
    verbs: [get, list, watch]
  - apiGroups: [operators.coreos.com]
    resources: [catalogsources, clusterserviceversions, installplans, operatorgroups, subscriptions]
    verbs: [get, list, watch]
  - apiGroups: [packages.operators.coreos.com]
    resources: [packagemanifests]
    verbs: [get, list, watch]
  - apiGroups: [olm.operatorframework.io]
    resources: [clusterextensions]
    verbs: [get, list, watch]
  - apiGroups: [nfd.openshift.io]
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: [nfd.k8s-sigs.io]
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: [kmm.sigs.x-k8s.io]
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: [nvidia.com]
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: [resource.nvidia.com]
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: [amd.com]
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: [infrastructure.opendatahub.io]
    resources: [hardwareprofiles]
    verbs: [get, list, watch]
  - apiGroups: [dashboard.opendatahub.io]
    resources: [acceleratorprofiles]
    verbs: [get, list, watch]
  - apiGroups: [monitoring.coreos.com]
    resources: [prometheuses, prometheusrules, servicemonitors]
    verbs: [get, list, watch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings, roles]
    resourceNames: [gpufleet-monitoring]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gpufleet-plan}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-plan}
subjects:
  - {kind: ServiceAccount, name: gpufleet-plan, namespace: gpufleet}
  - {kind: ServiceAccount, name: gpufleet-run, namespace: gpufleet}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gpufleet-plan, namespace: openshift-machine-api}
rules:
  # The pointer Ignition for new VMs. Add yours if you set passthrough_vm_ignition_secret.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [worker-user-data-managed, worker-user-data]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gpufleet-plan, namespace: openshift-machine-api}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpufleet-plan}
subjects:
  - {kind: ServiceAccount, name: gpufleet-plan, namespace: gpufleet}
  - {kind: ServiceAccount, name: gpufleet-run, namespace: gpufleet}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gpufleet-plan, namespace: openshift-config-managed}
rules:
  # Only for entitlement_from_cluster.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [etc-pki-entitlement]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gpufleet-plan, namespace: openshift-config-managed}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpufleet-plan}
subjects:
  - {kind: ServiceAccount, name: gpufleet-plan, namespace: gpufleet}
  - {kind: ServiceAccount, name: gpufleet-run, namespace: gpufleet}
