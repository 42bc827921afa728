---
gpu_machine_sets: [] # noqa: var-naming[no-role-prefix]
gpu_machine_sets_discard_data: []
gpu_machine_sets_timeout: 1800
