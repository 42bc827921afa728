---
- name: The result for each node is shown # noqa: run-once[task]
  vars:
    __node_remove_failed: "{{ ansible_play_hosts_all | reject('in', ansible_play_hosts) | list }}"
    __node_remove_results: >-
      {{ dict.fromkeys(ansible_play_hosts_all, 'planned' if ansible_check_mode else 'removed')
         | combine(dict.fromkeys(__node_remove_failed, 'FAILED')) }}
  ansible.builtin.debug:
    msg: "{{ __node_remove_results | dict2items('node', 'result') | gpufleet.openshift.table(['node', 'result']) }}"
  run_once: true
