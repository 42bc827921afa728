---
__entitlement_nodes: "{{ __entitlement_settings.nodes | selectattr('vendor', 'eq', 'nvidia') | map(attribute='name') | list }}"
__entitlement_state: "{{ entitlement_state | default('present', true) | trim | lower }}"
__entitlement_is_given: >-
  {{ [entitlement_certificate, entitlement_content] | select | join | trim | length > 0
     or entitlement_from_cluster | default(false, true) | bool }}
__entitlement_has_work: "{{ __entitlement_is_given | bool or __entitlement_state != 'present' }}"
