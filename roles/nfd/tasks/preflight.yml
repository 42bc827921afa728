---
- name: Read the nodes' settings
  gpufleet.openshift._settings: {role: nfd}
  register: __nfd_settings
  run_once: true

- name: Node Feature Discovery can be installed
  ansible.builtin.import_tasks: operator.yml
  vars:
    __nfd_looking: true
  check_mode: true
  diff: false
  run_once: true
  delegate_to: localhost
  become: false
  when: not nfd_verify_only | bool

- name: Name the nodes whose vendor is not known yet
  ansible.builtin.debug:
    msg: >-
      Nothing tells the vendor of the cards in {{ __nfd_unknown | map(attribute='name') | join(', ') }}. The plan is for
      NVIDIA's, and the run follows the labels that NFD writes. For an exact plan, set gpu_node_vendor.
  run_once: true
  when: __nfd_unknown | length > 0
