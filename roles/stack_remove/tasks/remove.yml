---
- name: Remove what the collection installed
  gpufleet.openshift._stack_removal:
    node_selector: "{{ stack_node_selector | default('') }}"
    left_out_nodes: "{{ gpufleet_stage.left_out }}"
    skipped_tags: "{{ ansible_skip_tags | list }}"
    wait_timeout: "{{ stack_remove_timeout }}"
