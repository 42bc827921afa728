---
- name: Read each node's settings # noqa: run-once[task]
  gpufleet.openshift._settings:
    role: node_remove
  register: __node_remove_settings
  run_once: true
