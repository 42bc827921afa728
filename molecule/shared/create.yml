---
- name: Start the lab
  hosts: localhost
  gather_facts: false
  vars:
    scenario: "{{ lookup('ansible.builtin.env', 'MOLECULE_SCENARIO_NAME') }}"
  tasks:
    - name: Start the scenario's lab
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, lab, up, "--scenario={{ scenario }}", "--name=molecule-{{ scenario }}"]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
