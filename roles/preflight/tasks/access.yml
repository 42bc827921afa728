---
- name: List the run's rights that this account lacks
  vars:
    __preflight_files: ["{{ role_path }}/../../rbac/plan.yml", "{{ role_path }}/../../rbac/run.yml"]
  gpufleet.openshift._cluster_access_info:
    manifests: "{{ query('ansible.builtin.file', *__preflight_files) | join('\n') | from_yaml_all | list }}"
