---
- name: Write the manifests
  gpufleet.openshift._gitops_tree:
    # A relative path is meant from where Ansible was started; the module runs in the playbook's folder.
    path: "{{ render_dir | string | trim | expandvars | expanduser | realpath }}"
    cluster: "{{ gpufleet_stage.rendering.domain }}"
    nodes: "{{ gpufleet_stage.rendering.nodes }}"
    left: "{{ gpufleet_stage.rendering.left }}"
  register: render_result
  when: gpufleet_stage.rendering.is_complete
