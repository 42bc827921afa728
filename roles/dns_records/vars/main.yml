---
__dns_records_only_look: false
__dns_records_provider: "{{ dns_records_provider | default('bind', true) | trim | lower }}"
__dns_records_providers: [bind, dnsmasq, nsupdate, freeipa, external]
__dns_records_edits_files: "{{ __dns_records_provider in ['bind', 'dnsmasq'] }}"
__dns_records_host: "{{ dns_records_host | default('', true) | trim or ('' if __dns_records_edits_files | bool else 'localhost') }}"
__dns_records_batch: "{{ __dns_records_batches[inventory_hostname] }}"
__dns_records_wished: >-
  {{ query('gpufleet.openshift.node_specs', *__dns_records_batch)
     | gpufleet.openshift.node_records(__dns_records_settings.state, __dns_records_settings.reverse | bool) }}
