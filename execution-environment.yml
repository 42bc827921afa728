---
# An image for AWX. It holds the collection, because a project's checkout does not resolve gpufleet.openshift.*.
version: 3

images:
  base_image:
    name: quay.io/centos/centos:stream9

dependencies:
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core~=2.19.0
  ansible_runner:
    package_pip: ansible-runner
  galaxy:
    collections:
      - name: ./gpufleet
        type: dir
  system:
    - openssh-clients
    - sshpass

additional_build_files:
  - {src: galaxy.yml, dest: gpufleet}
  - {src: LICENSE, dest: gpufleet}
  - {src: README.md, dest: gpufleet}
  - {src: requirements.txt, dest: gpufleet}
  - {src: meta, dest: gpufleet/meta}
  - {src: playbooks, dest: gpufleet/playbooks}
  - {src: plugins, dest: gpufleet/plugins}
  - {src: rbac, dest: gpufleet/rbac}
  - {src: recipes, dest: gpufleet/recipes}
  - {src: roles, dest: gpufleet/roles}
