---
# Without check mode, `exists` would create a missing one.
- name: Look up the credentials that have no inputs
  awx.awx.credential:
    name: "{{ awx_credentials[item].name }}"
    credential_type: "{{ awx_credentials[item].type }}"
    state: exists
  loop: "{{ range(awx_credentials | length) | list }}"
  loop_control:
    label: "{{ awx_credentials[item].name }}"
  when: not awx_credentials[item].inputs | default({})
  check_mode: true
  register: __awx_found
  changed_when: false
  failed_when: __awx_found is failed and __awx_found.msg is not search(__awx_not_found)

- name: Refuse credentials that AWX lacks
  ansible.builtin.fail:
    msg: >-
      AWX has no credential "{{ awx_credentials[item].name }}" of the type "{{ awx_credentials[item].type }}".
      Create it there, or give it inputs in awx_credentials.
  loop: "{{ __awx_found.results | reject('skipped') | selectattr('id', 'undefined') | map(attribute='item') | list }}"

- name: Create the credential types
  awx.awx.credential_type:
    name: "{{ item.name }}"
    description: "{{ item.description }}"
    kind: cloud
    inputs: "{{ item.inputs }}"
    injectors: "{{ item.injectors }}"
  loop: "{{ __awx_credential_types }}"
  loop_control:
    label: "{{ item.name }}"

- name: Create the credentials that have inputs
  awx.awx.credential:
    name: "{{ awx_credentials[item].name }}"
    organization: "{{ awx_organization }}"
    credential_type: "{{ awx_credentials[item].type }}"
    inputs: "{{ awx_credentials[item].inputs }}"
    update_secrets: "{{ awx_update_secrets | bool }}"
  loop: "{{ range(awx_credentials | length) | list }}"
  loop_control:
    label: "{{ awx_credentials[item].name }}"
  when: awx_credentials[item].inputs | default({}) | length > 0
  register: __awx_result
  changed_when: __awx_result is changed or __awx_comes_later
  failed_when: __awx_result is failed and not (__awx_comes_later and awx_credentials[item].type in __awx_own_types)
  vars:
    __awx_own_types: "{{ __awx_credential_types | map(attribute='name') | list }}"
