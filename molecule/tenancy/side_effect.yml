---
- name: The guard has held with CDI off, and makes way for CDI
  hosts: localhost
  gather_facts: false
  tasks:
    - name: The guard is taken off, and the leak shows with CDI on
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, pytest, molecule/tenancy/cdi_on.py]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
