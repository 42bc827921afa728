---
- name: Check the guard with CDI off, then turn CDI on
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Take the guard off, and show the leak with CDI on
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, pytest, molecule/tenancy/cdi_on.py]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
