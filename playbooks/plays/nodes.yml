---
- name: It is known which nodes are meant
  hosts: localhost
  gather_facts: false
  tags: always
  vars:
    fqdn: "{{ survey_node_fqdn | default('', true) | trim | lower | regex_replace('[.]$', '') }}"
    addresses: "{{ survey_node_gpu_addresses | default('', true) | replace(',', ' ') | split }}"
    model: "{{ survey_node_gpu_model | default('', true) | trim }}"
    count: "{{ survey_node_gpu_count | default('') }}"
    described: >-
      {{ [survey_node_ip | default(''), survey_node_mac | default(''), survey_node_name | default(''),
          survey_node_hypervisor | default(''), model, addresses] | select | join | trim }}
  tasks:
    - name: A survey that describes a node names it, and its cards in one way
      ansible.builtin.fail:
        msg: >-
          Set survey_node_fqdn to the node's full name, and either survey_node_gpu_model or survey_node_gpu_addresses.
      when: (described | length > 0 and not fqdn) or (model | length > 0 and addresses | length > 0)

    - name: The node of the survey is in the inventory
      ansible.builtin.add_host:
        name: "{{ groups.gpu_nodes | default([]) | select('match', '(?i)' ~ fqdn | regex_escape ~ '[.]?$') | first | default(fqdn) }}"
        groups: [gpu_nodes, gpu_nodes_surveyed]
        gpu_node_ip: "{{ survey_node_ip | default('', true) | trim or omit }}"
        gpu_node_mac: "{{ survey_node_mac | default(omit, true) }}"
        gpu_node_name: "{{ survey_node_name | default('', true) | trim or omit }}"
        gpu_node_provider: "{{ survey_node_provider | default('', true) | trim or omit }}"
        gpu_node_hypervisor: "{{ survey_node_hypervisor | default('', true) | trim or omit }}"
        gpu_node_intent: "{{ survey_node_intent | default('', true) | trim or omit }}"
        gpu_node_gpus: "{{ addresses or ({'model': model, 'count': 1 if count in ['', none] else count} if model else omit) }}"
      changed_when: false
      when: fqdn | length > 0

    # Ansible itself would skip the following plays and report success.
    - name: The inventory has GPU nodes
      ansible.builtin.fail:
        msg: >-
          The inventory has no hosts in the group gpu_nodes, and no survey names one.
          Check it with `ansible-inventory -i INVENTORY --graph`.
      when: needs_nodes | default(true) and groups.gpu_nodes | default([]) | length == 0
