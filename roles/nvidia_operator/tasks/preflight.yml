---
- name: The nodes' cards are NVIDIA's
  vars:
    __nvidia_operator_others: >-
      {{ query('gpufleet.openshift.node_specs') | selectattr('vendor', 'in', ['amd', 'intel']) | map(attribute='host') }}
  ansible.builtin.fail:
    msg: >-
      {{ __nvidia_operator_others | join(', ') }}: the cards are not NVIDIA's, and no other vendor's operator can be
      installed. To add the node without one, skip the tags nfd, entitlement, nvidia_operator and smoke_test.
  run_once: true
  when: __nvidia_operator_others | length > 0

- name: The GPU Operator can be installed
  ansible.builtin.import_tasks: operator.yml
  vars:
    __nvidia_operator_looking: true
  check_mode: true
  diff: false
  run_once: true
  delegate_to: localhost
  become: false
