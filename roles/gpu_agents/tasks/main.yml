---
- name: Check the variables # noqa: run-once[task]
  gpufleet.openshift._check_variables: {role: gpu_agents}
  run_once: true

- name: Deploy an agent for each kind of node # noqa: run-once[task]
  gpufleet.openshift._gpu_agent_sets:
    name: "{{ gpu_agents_name | default('gpu-agent', true) }}"
    namespace: "{{ gpu_agents_namespace | default('gpu-agents', true) }}"
    images: "{{ gpu_agents_images | default(omit, true) }}"
    overrides: "{{ gpu_agents_overrides | default(omit, true) }}"
    management_libraries: "{{ gpu_agents_management_libraries | default(omit, true) }}"
    privileged: "{{ gpu_agents_privileged | default(omit, true) }}"
    retire: "{{ gpu_agents_retire | default(omit, true) }}"
    retire_first: "{{ gpu_agents_retire_first | default(omit, true) }}"
    state: "{{ gpu_agents_state | default('present', true) | trim | lower }}"
    wait: "{{ gpu_agents_wait_timeout | string | trim != '0' }}"
    wait_timeout: "{{ gpu_agents_wait_timeout | default(omit, true) }}"
  run_once: true
  delegate_to: localhost
  become: false
