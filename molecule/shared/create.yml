---
- name: The lab is up
  hosts: localhost
  gather_facts: false
  vars:
    scenario: "{{ lookup('ansible.builtin.env', 'MOLECULE_SCENARIO_NAME') }}"
  tasks:
    - name: The scenario's lab is started
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, lab, up, "--scenario={{ scenario }}", "--name=molecule-{{ scenario }}"]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
