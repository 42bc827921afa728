---
- name: The recipes fit
  ansible.builtin.import_tasks: check.yml

- name: The recipes are shown
  ansible.builtin.debug:
    msg:
      recipes: "{{ recipes_result.nodes | gpufleet.openshift.table(['name', 'reason']) }}"
      not_applied_without_recipes_apply: >-
        {{ recipes_result.differences | gpufleet.openshift.table(['object', 'path', 'found', 'wanted', 'source'])
           if recipes_result.differences else omit }}
  run_once: true

- name: The nodes are tuned, on request
  ansible.builtin.import_tasks: tune.yml
