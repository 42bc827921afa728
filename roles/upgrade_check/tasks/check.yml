---
- name: Check the operators, the drivers, the pools and their drains
  gpufleet.openshift.cluster_upgrade_info:
    version: "{{ upgrade_check_version }}"
    recipes: "{{ gpufleet_stage.recipes }}"
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
  register: upgrade_check_result
