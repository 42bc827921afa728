---
- name: Create the execution environment
  awx.awx.execution_environment:
    name: "{{ awx_name }}"
    organization: "{{ awx_organization }}"
    image: "{{ awx_image }}"
    credential: "{{ awx_image_credential or omit }}"

- name: Create and sync the projects
  awx.awx.project:
    name: "{{ awx_name }}: {{ item.holds }}"
    organization: "{{ awx_organization }}"
    scm_type: git
    scm_url: "{{ item.url }}"
    scm_branch: "{{ item.branch }}"
    credential: "{{ item.credential or omit }}"
    scm_update_on_launch: "{{ item.holds == 'inventory' }}"
    # AWX refuses a template whose playbook it has not seen, and would not try a failed sync again.
    update_project: "{{ not ansible_check_mode }}"
    interval: 0.5
  loop:
    - holds: playbooks
      url: "{{ awx_project_url }}"
      branch: "{{ awx_project_branch }}"
      credential: "{{ awx_project_credential }}"
    - holds: inventory
      url: "{{ awx_inventory_url }}"
      branch: "{{ awx_inventory_branch }}"
      credential: "{{ awx_inventory_credential }}"
  loop_control:
    label: "{{ item.holds }}"

- name: Create the inventory
  awx.awx.inventory:
    name: "{{ awx_name }}"
    organization: "{{ awx_organization }}"
    # Without it, check mode reports a change.
    kind: ""

- name: Create the inventory's source
  awx.awx.inventory_source:
    name: "{{ awx_name }}"
    organization: "{{ awx_organization }}"
    inventory: "{{ awx_name }}"
    source: scm
    source_project: "{{ awx_name }}: inventory"
    source_path: "{{ awx_inventory_path }}"
    execution_environment: "{{ awx_name }}"
    # Otherwise a node that was deleted in git stays in AWX, and the next job adds it again.
    overwrite: true
    overwrite_vars: true
    update_on_launch: true
  register: __awx_result
  changed_when: __awx_result is changed or __awx_comes_later
  failed_when: __awx_result is failed and not __awx_comes_later
