---
namespace: gpufleet
name: openshift
version: 0.1.0
readme: README.md
authors:
  - The gpufleet.openshift maintainers
description: Adds GPU nodes to OpenShift, from DNS and DHCP to a passed CUDA test.
license:
  - GPL-3.0-or-later
tags: [openshift, kubernetes, gpu, nvidia, infrastructure, linux]
repository: https://example.com/gpufleet/openshift
dependencies:
  kubernetes.core: ">=3.0.0"
  community.general: ">=9.1.0"
build_ignore:
  - .ansible
  - .ansible-lint
  - .ci
  - .gitignore
  - .hypothesis
  - .lab
  - .mypy_cache
  - .pytest_cache
  - .ruff_cache
  - .venv
  - .config
  - "*.tar.gz"
  - Makefile
  - benchmarks
  - context
  - execution-environment.yml
  - lab
  - molecule
  - pyproject.toml
  - requirements-dev.txt
  - tests
