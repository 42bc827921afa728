---
- name: Show the result for each node # noqa: run-once[task]
  ansible.builtin.debug:
    msg: "{{ query('gpufleet.openshift._removal_rows') | gpufleet.openshift.table(['node', 'result', 'left']) }}"
  run_once: true
