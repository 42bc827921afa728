---
- name: Install NFD and the GPU Operator in the usual style
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Create NFD's namespace
      kubernetes.core.k8s:
        definition: {apiVersion: v1, kind: Namespace, metadata: {name: openshift-nfd}}

    - name: Create NFD's OperatorGroup
      kubernetes.core.k8s:
        definition:
          apiVersion: operators.coreos.com/v1
          kind: OperatorGroup
          metadata: {name: openshift-nfd, namespace: openshift-nfd}
          spec: {targetNamespaces: [openshift-nfd]}

    - name: Subscribe to NFD
      kubernetes.core.k8s:
        definition:
          apiVersion: operators.coreos.com/v1alpha1
          kind: Subscription
          metadata: {name: nfd, namespace: openshift-nfd}
          spec: {name: nfd, channel: stable, source: redhat-operators, sourceNamespace: openshift-marketplace}

    - name: Wait for NFD's install
      kubernetes.core.k8s_info:
        api_version: operators.coreos.com/v1alpha1
        kind: ClusterServiceVersion
        namespace: openshift-nfd
      register: found
      until: found.resources[0].status.phase | default('') == 'Succeeded'
      retries: 60
      delay: 10

    - name: Create the NodeFeatureDiscovery
      kubernetes.core.k8s:
        definition: "{{ found.resources[0].metadata.annotations['alm-examples'] | from_json | selectattr('kind', 'eq', 'NodeFeatureDiscovery') | first }}"

    - name: Wait for the card's label
      kubernetes.core.k8s_info:
        kind: Node
        name: compute-0
      register: found
      until: "'feature.node.kubernetes.io/pci-10de.present' in found.resources[0].metadata.labels"
      retries: 60
      delay: 10

    - name: Create the GPU Operator's namespace
      kubernetes.core.k8s:
        definition: {apiVersion: v1, kind: Namespace, metadata: {name: nvidia-gpu-operator}}

    - name: Create the GPU Operator's OperatorGroup
      kubernetes.core.k8s:
        definition:
          apiVersion: operators.coreos.com/v1
          kind: OperatorGroup
          metadata: {name: nvidia-gpu-operator, namespace: nvidia-gpu-operator}
          spec: {targetNamespaces: [nvidia-gpu-operator]}

    - name: Subscribe to the GPU Operator
      kubernetes.core.k8s:
        definition:
          apiVersion: operators.coreos.com/v1alpha1
          kind: Subscription
          metadata: {name: gpu-operator-certified, namespace: nvidia-gpu-operator}
          spec: {name: gpu-operator-certified, channel: v26.3, source: certified-operators, sourceNamespace: openshift-marketplace}

    - name: Wait for the GPU Operator's install
      kubernetes.core.k8s_info:
        api_version: operators.coreos.com/v1alpha1
        kind: ClusterServiceVersion
        namespace: nvidia-gpu-operator
      register: found
      until: found.resources[0].status.phase | default('') == 'Succeeded'
      retries: 60
      delay: 10

    - name: Create the ClusterPolicy
      kubernetes.core.k8s:
        definition: "{{ found.resources[0].metadata.annotations['alm-examples'] | from_json | selectattr('kind', 'eq', 'ClusterPolicy') | first }}"

    - name: Wait for the node to offer its GPU
      kubernetes.core.k8s_info:
        kind: Node
        name: compute-0
      register: found
      until: found.resources[0].status.allocatable['nvidia.com/gpu'] | default('0') == '1'
      retries: 60
      delay: 10
