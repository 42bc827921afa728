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
__dns_records_wished: >-
  {{ query('gpufleet.openshift.node_specs', *__dns_records_batch)
     | gpufleet.openshift.node_records(__dns_records_settings.state, __dns_records_settings.reverse | bool) }}
__dns_records_is_lacking: "{{ __dns_records_seen.requests | default([]) | length > 0 }}"
__dns_records_rejected: >-
  {{ (__dns_records_nsupdate.results + __dns_records_ipa.results)
     | community.general.json_query("[?msg].{name: item.host, reason: join('', ['The update failed: ', msg, '.'])}") }}
