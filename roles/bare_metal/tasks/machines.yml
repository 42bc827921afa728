---
- name: Read each node's settings # noqa: run-once[task]
  gpufleet.openshift._settings:
    role: bare_metal
  register: __bare_metal_inventory
  run_once: true

- name: It is known which machines are Nodes # noqa: run-once[task]
  gpufleet.openshift.__node_presence_info:
    nodes: >-
      {{ __bare_metal_inventory.nodes | selectattr('provider', 'in', __bare_metal_providers)
         | list | community.general.keep_keys(target=['name', 'mac']) }}
  register: __bare_metal_cluster
  run_once: true
  delegate_to: localhost
  become: false

- name: It is said which machine someone must boot
  ansible.builtin.debug:
    msg: >-
      Boot the machine with the MAC {{ __bare_metal_node.mac }} as {{ __bare_metal_node.fqdn }}
      ({{ __bare_metal_node.ip }}), from the ISO that `oc adm node-image create` makes or from its kept disk.
      The join waits for it.
  when:
    - __bare_metal_node.provider == 'manual' and __bare_metal_goal == 'installed'
    - not (__bare_metal_presence.registered or __bare_metal_presence.asking)

- name: It is said which machine someone must switch off
  ansible.builtin.debug:
    msg: >-
      Switch off {{ __bare_metal_node.fqdn }} (MAC {{ __bare_metal_node.mac }}) once it is drained.
      Its Node is deleted when it is no longer Ready.
  when: __bare_metal_node.provider == 'manual' and __bare_metal_goal == 'powered_off' and __bare_metal_presence.registered

- name: Read the consent to install
  ansible.builtin.set_fact:
    __bare_metal_consent: >-
      {{ lookup('gpufleet.openshift._install_consent', *(__bare_metal_cluster.nodes | selectattr('name', 'in', __bare_metal_servers)),
                inventory=__bare_metal_inventory) }}
  when: __bare_metal_node.provider == 'redfish'

- name: Refuse consent that does not name servers
  ansible.builtin.fail:
    msg: "{{ __bare_metal_node.fqdn }}: {{ __bare_metal_consent.problem }}"
  when: __bare_metal_node.provider == 'redfish' and __bare_metal_goal == 'installed' and __bare_metal_consent.problem | length > 0

- name: Warn of consent that is left standing
  ansible.builtin.debug:
    msg: >-
      Take {{ __bare_metal_node.fqdn }} out of bare_metal_install. It has been installed, and once it is not a Node
      the next site.yml would overwrite its disk again.
  when:
    - __bare_metal_node.provider == 'redfish' and __bare_metal_consent.given
    - __bare_metal_goal == 'powered_off' or (__bare_metal_goal == 'installed' and __bare_metal_presence.registered)

- name: The BMC's settings are valid
  ansible.builtin.fail:
    msg: "{{ __bare_metal_node.fqdn }}: {{ __bare_metal_settings.problem }}"
  when: __bare_metal_node.provider == 'redfish' and 'problem' in __bare_metal_settings

- name: The machine's BMC is dealt with
  when: __bare_metal_node.provider == 'redfish'
  delegate_to: "{{ bare_metal_delegate | default('localhost', true) }}"
  become: false
  module_defaults:
    community.general.redfish_info: &bmc
      baseuri: "{{ __bare_metal_settings.bmc }}"
      username: "{{ bare_metal_username }}"
      password: "{{ bare_metal_password }}"
      # community.general before 10.6 lacks both options, and checks nothing.
      validate_certs: "{{ __bare_metal_settings.validate_certs or omit }}"
      ca_path: "{{ bare_metal_ca_path | default(omit, true) }}"
      timeout: 60
    community.general.redfish_command: *bmc
    ansible.builtin.uri:
      url_username: "{{ bare_metal_username }}"
      url_password: "{{ bare_metal_password }}"
      force_basic_auth: true
      validate_certs: "{{ __bare_metal_settings.validate_certs }}"
      ca_path: "{{ bare_metal_ca_path | default(omit, true) }}"
      body_format: json
      follow_redirects: none
      timeout: 60
  block:
    - name: The machine is brought to its goal
      ansible.builtin.import_tasks: redfish.yml
