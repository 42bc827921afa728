---
- name: The play is summed up
  run_once: true
  delegate_to: localhost
  become: false
  block:
    # The report of a run that lost its cluster matters most.
    - name: The cluster's GPUs and their use are known
      gpufleet.openshift.gpu_cluster_info:
        catalogue: "{{ gpu_catalogue | default(omit, true) }}"
      register: __report_gpus
      failed_when: false

    - name: Look for pools that are still paused
      gpufleet.openshift.__paused_pools:
      register: __report_pauses
      check_mode: true
      changed_when: false
      failed_when: false

    - name: The report is put together
      ansible.builtin.set_fact:
        report_result: "{{ lookup('gpufleet.openshift.run_report', __report_kind) }}"

    - name: AWX has the summary
      ansible.builtin.set_stats:
        data:
          gpufleet: "{{ report_result | combine({'file_diffs': []}) }}"
        aggregate: false

    - name: The report's files are written
      when: report_dir | default('', true) | trim | length > 0
      check_mode: false
      diff: false
      block:
        - name: Their folder exists # noqa: risky-file-permissions
          ansible.builtin.file:
            path: "{{ __report_dir }}"
            state: directory
          changed_when: false

        - name: The JSON and the page are there
          ansible.builtin.copy:
            dest: "{{ __report_dir }}/gpufleet-{{ report_result.kind }}.{{ item }}"
            content: "{{ report_result | to_nice_json ~ '\n' if item == 'json' else report_result | gpufleet.openshift.report_html }}"
            mode: "0640"
          loop: [json, html]
          changed_when: false

    - name: The result is shown
      ansible.builtin.debug:
        msg: "{{ report_result | gpufleet.openshift.report_summary }}"
