---
- name: Check the hypervisor's variables
  gpufleet.openshift._check_variables: {role: passthrough_host}

- name: Choose the packages
  when: __passthrough_host_switches.install_packages | bool
  block:
    - name: Read the hypervisor's distribution
      ansible.builtin.setup:
        gather_subset: ["!all", "!min", distribution, pkg_mgr, platform, service_mgr]

    - name: Refuse a distribution whose packages are unknown
      ansible.builtin.fail:
        msg: No packages are known for {{ __passthrough_host_platform }}. List them in passthrough_host_packages.
      when: __passthrough_host_packages | length == 0
