---
# A survey and `-e name=value` give the list as text.
__gpu_machine_sets_list: "{{ (gpu_machine_sets | from_yaml if gpu_machine_sets is string else gpu_machine_sets) or [] }}"
__gpu_machine_sets_enforces: "{{ gpu_tenancy_mode | default('') | string | trim | lower == 'enforce' }}"
__gpu_machine_sets_taints: "{{ gpu_tenancy_taint | default(none) in ['', none] or gpu_tenancy_taint | string | trim | bool }}"
__gpu_machine_sets_unguards: "{{ gpu_tenancy_state | default('') | string | trim | lower == 'absent' }}"
