---
- name: Check each node against its recipe
  gpufleet.openshift._gpu_recipe_info:
    recipes: "{{ gpufleet_stage.recipes }}"
    nodes: "{{ gpufleet_stage.nodes }}"
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
    installed: true
    check: "{{ omit if recipes_check | default('') in ['', none] else recipes_check }}"
  register: recipes_result # noqa: var-naming[no-role-prefix]
