---
- name: Verify the new nodes
  hosts: localhost
  gather_facts: false
  vars:
    scenario: "{{ lookup('ansible.builtin.env', 'MOLECULE_SCENARIO_NAME') }}"
  tasks:
    - name: Run the scenario's verifier
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, pytest, "molecule/{{ scenario }}/verify.py"]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: false
