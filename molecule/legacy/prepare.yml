---
- name: Show that an unhealthy Ceph stops the run, then repair it
  hosts: localhost
  gather_facts: false
  vars:
    scenario: "{{ lookup('ansible.builtin.env', 'MOLECULE_SCENARIO_NAME') }}"
  tasks:
    - name: Check that the first run stops before any change
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, pytest, "molecule/{{ scenario }}/first_run.py"]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: false

    - name: Repair the OSD
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, lab, heal-osd, "--name=molecule-{{ scenario }}"]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
