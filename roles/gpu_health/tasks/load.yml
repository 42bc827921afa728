---
- name: Test the free cards under load
  gpufleet.openshift._gpu_load_test:
    nodes: "{{ gpufleet_stage.names }}"
    level: "{{ gpu_health_level }}"
    retest: "{{ gpufleet_stage.goal == 'again' }}"
    image: "{{ gpu_health_image }}"
    amd_image: "{{ gpu_health_amd_image }}"
    timeout: "{{ gpu_health_timeout | default(omit, true) }}"
    wait_timeout: "{{ gpu_health_load_timeout | default(omit, true) }}"
