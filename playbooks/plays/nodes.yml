---
- name: It is known which nodes are meant
  # Not localhost alone, which --limit would leave out together with these checks.
  hosts: localhost:all
  gather_facts: false
  run_once: true # noqa: run-once[play]
  tags: always
  vars:
    __limit: "{{ ansible_limit | default('', true) }}"
    __survey_fqdn: "{{ survey_node_fqdn | default('', true) | trim | lower | regex_replace('[.]$', '') }}"
    __survey_addresses: "{{ survey_node_gpu_addresses | default('', true) | replace(',', ' ') | split }}"
    __survey_model: "{{ survey_node_gpu_model | default('', true) | trim }}"
    __survey_count: "{{ 1 if survey_node_gpu_count | default('') in ['', none] else survey_node_gpu_count }}"
    __survey_described: >-
      {{ [survey_node_ip | default(''), survey_node_mac | default(''), survey_node_name | default(''),
          survey_node_hypervisor | default(''), __survey_model, __survey_addresses] | select | join | trim }}
  tasks:
    - name: A survey that describes a node names it, and its cards in one way
      ansible.builtin.fail:
        msg: >-
          Set survey_node_fqdn to the node's full name, and either survey_node_gpu_model or survey_node_gpu_addresses.
      when: (__survey_described | length > 0 and not __survey_fqdn) or (__survey_model | length > 0 and __survey_addresses | length > 0)

    - name: Refuse a survey's node together with --limit
      ansible.builtin.fail:
        msg: survey_node_fqdn already narrows the run to {{ __survey_fqdn }}. Leave out --limit.
      when: __survey_fqdn | length > 0 and __limit | length > 0

    - name: The node of the survey is in the inventory
      ansible.builtin.add_host:
        name: "{{ groups.gpu_nodes | default([]) | select('match', '(?i)' ~ __survey_fqdn | regex_escape ~ '[.]?$') | first | default(__survey_fqdn) }}"
        groups: [gpu_nodes, gpu_nodes_surveyed]
        gpu_node_ip: "{{ survey_node_ip | default('', true) | trim or omit }}"
        gpu_node_extra_addresses: "{{ survey_node_extra_addresses | default(omit, true) }}"
        gpu_node_mac: "{{ survey_node_mac | default(omit, true) }}"
        gpu_node_name: "{{ survey_node_name | default('', true) | trim or omit }}"
        gpu_node_provider: "{{ survey_node_provider | default('', true) | trim or omit }}"
        gpu_node_hypervisor: "{{ survey_node_hypervisor | default('', true) | trim or omit }}"
        gpu_node_intent: "{{ survey_node_intent | default('', true) | trim or omit }}"
        gpu_node_gpus: "{{ __survey_addresses or ({'model': __survey_model, 'count': __survey_count} if __survey_model else omit) }}"
      changed_when: false
      when: __survey_fqdn | length > 0

    # Ansible itself would skip the following plays and report success.
    - name: The inventory has GPU nodes
      ansible.builtin.fail:
        msg: >-
          The inventory has no hosts in the group gpu_nodes, and no survey names one.
          Check it with `ansible-inventory -i INVENTORY --graph`.
      when: __nodes_are_optional is undefined and groups.gpu_nodes | default([]) | length == 0

    - name: Refuse a --limit that leaves no GPU node
      ansible.builtin.fail:
        msg: --limit {{ __limit }} matches no host of the group gpu_nodes, so there is nothing to look at.
      when:
        - __limit | length > 0
        - groups.gpu_nodes | default(['localhost'], true) | intersect(ansible_play_hosts_all) | length == 0
