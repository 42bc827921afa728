---
- name: Sum up
  gpufleet.openshift._report:
    kind: "{{ report_kind }}"
    folder: "{{ report_dir }}"
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
    fails: "{{ gpufleet_report_decides | default(false) }}"
  register: report_result
  # It only reads the cluster, and writes its files in any case.
  check_mode: true
  run_once: true
  delegate_to: localhost
  become: false

- name: Fail for the report's errors
  ansible.builtin.fail:
    msg: "{{ report_result.failure }}"
  when: report_result.failure is truthy
  run_once: true
