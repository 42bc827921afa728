---
- name: Read each node's settings # noqa: run-once[task]
  gpufleet.openshift._settings:
    role: passthrough_vm
  register: __passthrough_vm_settings
  run_once: true
