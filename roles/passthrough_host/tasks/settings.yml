---
# Ansible's own `bool` takes a slip of the pen for "no", in silence.
- name: Each switch is on or off
  ansible.builtin.fail:
    msg: >-
      passthrough_host_{{ __passthrough_host_unclear[0].key }} is '{{ __passthrough_host_unclear[0].value }}'.
      Set it to true or false.
  vars:
    __passthrough_host_unclear: >-
      {{ __passthrough_host_switches | dict2items
         | rejectattr('value', 'in', ['true', 'yes', 'on', '1', 'false', 'no', 'off', '0']) | list }}
  when: __passthrough_host_unclear | length > 0

- name: The reboot's limit is a number of seconds
  ansible.builtin.fail:
    msg: passthrough_host_reboot_timeout is '{{ passthrough_host_reboot_timeout }}', not a number of seconds.
  when: __passthrough_host_timeout | string is not match('[1-9][0-9]*$')

- name: Check the names of the hypervisor's variables
  gpufleet.openshift._settings: {role: passthrough_host}

- name: There are packages to install
  when: __passthrough_host_switches.install_packages | bool
  block:
    - name: The hypervisor's distribution is known
      ansible.builtin.setup:
        gather_subset: ["!all", "!min", distribution, pkg_mgr, platform, service_mgr]

    - name: Its packages are known
      ansible.builtin.fail:
        msg: No packages are known for {{ __passthrough_host_platform }}. List them in passthrough_host_packages.
      when: __passthrough_host_packages | length == 0
