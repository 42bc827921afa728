---
- name: Set the cluster up with CDI off and no guard
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Show the leak
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, pytest, molecule/tenancy/cdi_off.py]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
