---
__verify_nodes: "{{ query('gpufleet.openshift.node_specs') if 'gpu_nodes' in group_names else __verify_found.nodes }}"
__verify_names: "{{ __verify_nodes | map(attribute='name') | list }}"
__verify_nvidia: "{{ __verify_nodes | selectattr('vendor', 'eq', 'nvidia') | map(attribute='name') | list }}"
