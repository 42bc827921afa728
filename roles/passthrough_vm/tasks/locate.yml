---
- name: Read what the cluster knows of the nodes # noqa: run-once[task]
  gpufleet.openshift.__node_presence_info:
    nodes: "{{ __passthrough_vm_settings.nodes | community.general.keep_keys(target=['name']) }}"
  register: __passthrough_vm_cluster
  run_once: true
  delegate_to: localhost
  become: false

# Not run_once, which would take an unreachable hypervisor for the failure of every node.
- name: Search the other hypervisors for the nodes' VMs
  ansible.builtin.include_tasks: search.yml
  when: inventory_hostname == __passthrough_vm_hosts[0] and __passthrough_vm_unlocated | length > 0

- name: Refuse a node whose VM is on another hypervisor
  ansible.builtin.fail:
    msg: "{{ __passthrough_vm_misplaced[__passthrough_vm_spec.fqdn] }}"
  when: __passthrough_vm_misplaced | length > 0 and __passthrough_vm_spec.fqdn in __passthrough_vm_misplaced
