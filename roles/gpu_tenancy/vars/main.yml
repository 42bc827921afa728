---
__gpu_tenancy_mode: "{{ gpu_tenancy_mode | default('protect', true) | trim | lower }}"
__gpu_tenancy_state: "{{ gpu_tenancy_state | default('present', true) | trim | lower }}"
__gpu_tenancy_goals: {audit: extended, protect: protected, enforce: present}
__gpu_tenancy_goal: "{{ 'absent' if __gpu_tenancy_state == 'absent' else __gpu_tenancy_goals[__gpu_tenancy_mode] }}"
