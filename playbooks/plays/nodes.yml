---
- name: Choose the nodes
  # Not localhost alone, which --limit would leave out together with the checks of the choice.
  hosts: localhost:all
  gather_facts: false
  tags: always
  tasks:
    - name: Add the survey's node to the inventory
      ansible.builtin.add_host:
        name: "{{ item.host }}"
        groups: [gpu_nodes, gpu_nodes_surveyed]
        gpu_node_ip: "{{ item.ip | default(omit) }}"
        gpu_node_extra_addresses: "{{ item.extra_addresses | default(omit) }}"
        gpu_node_mac: "{{ item.mac | default(omit) }}"
        gpu_node_name: "{{ item.name | default(omit) }}"
        gpu_node_provider: "{{ item.provider | default(omit) }}"
        gpu_node_hypervisor: "{{ item.hypervisor | default(omit) }}"
        gpu_node_intent: "{{ item.intent | default(omit) }}"
        gpu_node_gpus: "{{ item.gpus | default(omit) }}"
      loop: "{{ query('gpufleet.openshift._chosen_nodes', __nodes_from | default('survey')) }}"
      loop_control:
        label: "{{ item.host }}"
      changed_when: false
