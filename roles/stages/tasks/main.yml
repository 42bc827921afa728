---
- name: Read the inventory
  gpufleet.openshift._begin:
    sequence: "{{ stages_sequence | default('site') }}"
    entries: "{{ stages_entries | default([]) }}"
    mode: "{{ stages_mode | default('run') }}"
    hosts: "{{ __stages_hosts | default(ansible_play_batch) }}"
  run_once: true

- name: Check the cluster
  ansible.builtin.include_role: &step
    name: gpufleet.openshift.{{ gpufleet_step.role }}
    tasks_from: "{{ gpufleet_step.tasks }}"
    rolespec_validate: false
    apply:
      when: lookup('gpufleet.openshift._stages', 'open')
      run_once: true
      delegate_to: localhost
      become: false
      check_mode: "{{ gpufleet_step.predicts }}"
      diff: "{{ gpufleet_step.diff }}"
      tags: always
  vars: &stage
    gpufleet_stage: "{{ lookup('gpufleet.openshift._stages', 'data') }}"
  loop: "{{ query('gpufleet.openshift._stages', 'steps', 'preflight') }}"
  loop_control: &control
    loop_var: gpufleet_step
    label: "{{ gpufleet_step.tasks }}"
  run_once: true

# These two are for each host, so that the nodes that call a server do so side by side.
- name: Look for what would stop the stages
  ansible.builtin.include_role: *step
  vars: *stage
  loop: "{{ query('gpufleet.openshift._stages', 'steps', 'look') }}"
  loop_control: *control

- name: Run the stages
  ansible.builtin.include_role: *step
  vars: *stage
  loop: "{{ query('gpufleet.openshift._stages', 'steps', 'run') }}"
  loop_control: *control

- name: Diagnose the nodes
  ansible.builtin.include_role: *step
  vars: *stage
  loop: "{{ query('gpufleet.openshift._stages', 'steps', 'diagnosis') }}"
  loop_control: *control
  run_once: true

- name: Fail the nodes that did not get through
  ansible.builtin.fail:
    msg: "{{ lookup('gpufleet.openshift._stages', 'failure') }}"
  when: lookup('gpufleet.openshift._stages', 'failure') is truthy
