---
- name: Test the upgraded nodes, also outside the inventory
  when: gpufleet_stage.upgraded | length > 0
  block:
    - name: Find the recipes' test images
      gpufleet.openshift._gpu_recipe_info:
        recipes: "{{ gpufleet_stage.recipes }}"
        nodes: "{{ gpufleet_stage.upgraded | map('community.general.dict_kv', 'name') }}"
        catalogue: "{{ gpu_catalogue | default(omit, true) }}"
        installed: true
        check: false
      register: recipes_result # noqa: var-naming[no-role-prefix]

    - name: Test the GPUs
      ansible.builtin.import_tasks: test.yml
      vars: {__smoke_test_nodes: "{{ gpufleet_stage.upgraded }}"}
