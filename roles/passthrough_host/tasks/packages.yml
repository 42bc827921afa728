---
# Debian's packages start libvirt themselves.
- name: Install the packages on Debian
  ansible.builtin.apt:
    name: "{{ __passthrough_host_packages }}"
    cache_valid_time: 86400
  become: true
  when: ansible_facts.os_family == 'Debian'

- name: Install the packages elsewhere
  ansible.builtin.package:
    name: "{{ __passthrough_host_packages }}"
  become: true
  register: __passthrough_host_installed
  when: ansible_facts.os_family != 'Debian'

- name: Start libvirt on RHEL
  when:
    - ansible_facts.os_family == 'RedHat'
    - not (ansible_check_mode and __passthrough_host_installed is changed)
  become: true
  block:
    # A host that was upgraded from RHEL 8 keeps it, and the newer daemons would stop it.
    - name: Check whether the single libvirtd is in use # noqa: command-instead-of-module
      ansible.builtin.command: systemctl is-active --quiet libvirtd.socket libvirtd.service
      register: __passthrough_host_libvirtd
      check_mode: false
      changed_when: false
      failed_when: false

    - name: Enable libvirt's daemons
      ansible.builtin.systemd_service:
        name: "{{ item }}"
        enabled: true
        state: "{{ 'started' if item.endswith('.socket') else omit }}"
      loop: [virtqemud.socket, virtnetworkd.socket, virtnodedevd.socket, virtstoraged.socket, virtqemud.service]
      when: __passthrough_host_libvirtd.rc != 0
