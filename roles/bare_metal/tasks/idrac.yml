---
# The modules would take the first free drive and patch the system's Boot. An iDRAC 10 honours neither.
- name: Insert the ISO in the iDRAC's first drive
  ansible.builtin.uri:
    url: "https://{{ __bare_metal_settings.bmc }}{{ __bare_metal_steps.machine.first_drive }}/Actions/VirtualMedia.InsertMedia"
    method: POST
    body:
      Image: "{{ __bare_metal_settings.iso }}"
      Inserted: true
      WriteProtected: true
      UserName: "{{ bare_metal_iso_username | default(omit, true) }}"
      Password: "{{ bare_metal_iso_password | default(omit, true) }}"
  register: __bare_metal_inserted
  changed_when: true
  failed_when: false
  no_log: true # which also hides an error, so the next task shows it

- name: Report an ISO that the iDRAC did not take
  ansible.builtin.fail:
    msg: >-
      The iDRAC did not take {{ __bare_metal_settings.iso }}, so the server stays off:
      {{ __bare_metal_inserted.msg }}. Check that it can fetch that URL, and see its Lifecycle Log.
  when: __bare_metal_inserted.status | default(0) not in [200, 202, 204]

- name: Set the next boot to the iDRAC's virtual CD
  ansible.builtin.uri:
    url: "{{ __bare_metal_idrac_attributes }}"
    method: PATCH
    body:
      Attributes: {ServerBoot.1.BootOnce: Enabled, ServerBoot.1.FirstBootDevice: VCD-DVD}
    status_code: [200, 202, 204]
  changed_when: true
