---
- name: Require the collection awx.awx
  ansible.builtin.fail:
    msg: This role needs the collection awx.awx. Install it with `ansible-galaxy collection install awx.awx`.
  when: lookup('community.general.collection_version', 'awx.awx', result_not_found='') == ''

- name: Require the image and the repositories
  ansible.builtin.fail:
    msg: "Set {{ __awx_unset | join(', ') }}. See docs/awx.md."
  vars:
    __awx_required:
      awx_image: "{{ awx_image }}"
      awx_project_url: "{{ awx_project_url }}"
      awx_inventory_url: "{{ awx_inventory_url }}"
      awx_name: "{{ awx_name }}"
      awx_organization: "{{ awx_organization }}"
    __awx_unset: "{{ __awx_required | dict2items | rejectattr('value') | map(attribute='key') | list }}"
  when: __awx_unset | length > 0

# awx.awx would otherwise send the password to 127.0.0.1.
- name: Require the address of AWX
  ansible.builtin.fail:
    msg: No AWX is named. Set CONTROLLER_HOST, or make awx_connection a dictionary with controller_host.
  when: >-
    (awx_connection or {}) is not mapping
    or not (awx_connection.controller_host | default('') or awx_connection.controller_config_file | default('')
    or lookup('ansible.builtin.env', 'CONTROLLER_HOST'))

- name: Check that the credentials are a list
  ansible.builtin.fail:
    msg: awx_credentials must be a list of dictionaries.
  when: awx_credentials is string or awx_credentials is mapping or awx_credentials is not iterable
    or awx_credentials | reject('mapping') | list | length > 0

# Loops over the credentials use indexes, since Ansible prints each item with its secrets.
- name: Check each credential's keys
  ansible.builtin.fail:
    msg: >-
      Entry {{ item + 1 }} of awx_credentials needs a name and a type. It may also have inputs, a dictionary, and
      templates, a list out of {{ __awx_templates | join(', ') }}.
  loop: "{{ range(awx_credentials | length) | list }}"
  when: >-
    not (awx_credentials[item].name | default('') and awx_credentials[item].type | default(''))
    or awx_credentials[item] | list | difference(['name', 'type', 'inputs', 'templates']) | length > 0
    or awx_credentials[item].inputs | default({}) is not mapping
    or awx_credentials[item].templates | default([]) | reject('in', __awx_templates | list) | list | length > 0
