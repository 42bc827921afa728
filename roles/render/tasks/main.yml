---
- name: Ask for the folder
  ansible.builtin.fail:
    msg: Set render_dir to the folder for the manifests, as in `-e render_dir=clusters/ocp4/gpus`.
  when: render_dir | default('', true) | string | trim is falsy

- name: Refuse the settings of stack that a tree cannot follow
  ansible.builtin.fail:
    msg: The tree is for all the cluster's GPU nodes, and takes nothing off. Leave out stack_node_selector and stack_state.
  when: >-
    stack_node_selector | default('', true) | string | trim is truthy
    or stack_state | default('') | string | trim | lower == 'absent'

- name: Take the stages on a draft of the cluster
  ansible.builtin.include_role: {name: gpufleet.openshift.stages, tasks_from: for_role, apply: {tags: always}}
  vars: {stages_sequence: render, stages_entries: [render]}

- name: Fail if a node has stopped the tree
  ansible.builtin.fail:
    msg: No file is written, since a stage has failed for a node.
  when: render_result is skipped
