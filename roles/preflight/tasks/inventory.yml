---
- name: Check the inventory
  gpufleet.openshift._settings:
  run_once: true
