---
- name: Refuse to delete the records of a node that still exists
  gpufleet.openshift._settle:
    result: {nodes: "{{ gpufleet_stage.remains }}"}
