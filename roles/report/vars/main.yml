---
__report_kind: "{{ 'plan' if ansible_check_mode and report_kind == 'run' else report_kind }}"
# A relative path is meant from where Ansible was started; modules run in the playbook's folder.
__report_dir: "{{ report_dir | trim | expanduser | realpath }}"
