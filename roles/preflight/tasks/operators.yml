---
- name: List the installed operators
  kubernetes.core.k8s_info:
    api_version: operators.coreos.com/v1alpha1
    kind: Subscription
  register: __preflight_subscriptions

- name: Record their packages
  gpufleet.openshift._settle:
    details:
      packages: "{{ __preflight_subscriptions.resources | map(attribute='spec.name') }}"
