---
- name: AWX can plan, add, verify, diagnose and remove GPU nodes
  hosts: localhost
  gather_facts: false
  roles:
    - role: gpufleet.openshift.awx
