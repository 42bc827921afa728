---
- name: The nodes that failed are diagnosed
  ansible.builtin.import_tasks: main.yml
  vars:
    __diagnosis_hosts: "{{ ansible_play_hosts_all | difference(ansible_play_hosts) | sort }}"
  when: not ansible_check_mode and ansible_play_hosts | length < ansible_play_hosts_all | length
  # Whatever stopped the run may stop this too, and the report is still to come.
  ignore_errors: true # noqa: ignore-errors
