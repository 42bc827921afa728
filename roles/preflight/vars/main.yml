---
__preflight_own_domain: "{{ inventory_hostname.partition('.')[2] if 'gpu_nodes' in group_names else '' }}"
