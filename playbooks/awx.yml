---
- name: Set up AWX's job templates
  hosts: localhost
  gather_facts: false
  roles:
    - role: gpufleet.openshift.awx
