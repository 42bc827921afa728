---
- name: Show that the default guard stops before Argo CD's ClusterPolicy
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run site.yml without the inventory's gpu_tenancy_mode
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, pytest, molecule/brownfield/first_run.py]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: false
