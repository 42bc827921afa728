---
- name: A sick Ceph stops the first run, and is then healed
  hosts: localhost
  gather_facts: false
  vars:
    scenario: "{{ lookup('ansible.builtin.env', 'MOLECULE_SCENARIO_NAME') }}"
  tasks:
    - name: The first run stops before any change
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, pytest, "molecule/{{ scenario }}/first_run.py"]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: false

    - name: The OSD is healthy again
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, lab, heal-osd, "--name=molecule-{{ scenario }}"]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
