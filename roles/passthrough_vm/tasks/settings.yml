---
- name: Read each node's settings # noqa: run-once[task]
  gpufleet.openshift._settings:
    role: passthrough_vm
  register: __passthrough_vm_settings
  run_once: true

- name: Refuse an oVirt node if the collection ovirt.ovirt is missing
  ansible.builtin.fail:
    msg: The provider ovirt needs a collection. Run `ansible-galaxy collection install ovirt.ovirt`.
  when:
    - __passthrough_vm_spec.provider == 'ovirt'
    - lookup('community.general.collection_version', 'ovirt.ovirt', result_not_found='none') == 'none'
