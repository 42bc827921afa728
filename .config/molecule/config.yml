---
prerun: false
dependency:
  name: galaxy
  enabled: false
ansible:
  cfg:
    defaults:
      callback_result_format: yaml
      display_skipped_hosts: false
      pipelining: true
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/.lab/run/molecule-${MOLECULE_SCENARIO_NAME}/inventory.yml
  playbooks:
    create: ../shared/create.yml
    converge: ../../playbooks/site.yml
    verify: ../shared/verify.yml
    destroy: ../shared/destroy.yml
