---
__dns_records_only_look: false
__dns_records_provider: "{{ dns_records_provider | default('bind', true) | trim | lower }}"
# Each with the setting that it cannot do without.
__dns_records_providers:
  bind: "{{ __dns_records_host }}"
  dnsmasq: "{{ __dns_records_host }}"
  nsupdate: "{{ dns_records_server | default('', true) }}"
  freeipa: "{{ dns_records_ipa_host | default('', true) }}"
  external: "{{ __dns_records_host }}"
__dns_records_edits_files: "{{ __dns_records_provider in ['bind', 'dnsmasq'] }}"
__dns_records_host: "{{ dns_records_host | default('', true) | trim or ('' if __dns_records_edits_files | bool else 'localhost') }}"
__dns_records_batch: "{{ __dns_records_batches[inventory_hostname] }}"
__dns_records_nodes: "{{ __dns_records_settings.nodes | selectattr('host', 'in', __dns_records_batch) | list }}"
__dns_records_shared: "{{ __dns_records_nodes[0].settings }}"
__dns_records_wished: "{{ __dns_records_nodes | gpufleet.openshift.node_records(__dns_records_shared.state, __dns_records_shared.reverse) }}"
__dns_records_is_lacking: "{{ __dns_records_seen.requests | default([]) | length > 0 }}"
__dns_records_rejected: >-
  {{ (__dns_records_nsupdate.results + __dns_records_ipa.results)
     | community.general.json_query("[?msg].{name: item.host, reason: join('', ['The update failed: ', msg, '.'])}") }}
