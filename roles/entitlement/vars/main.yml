---
# A relative path is meant from where Ansible was started; the module runs in the playbook's folder.
__entitlement_certificate: "{{ entitlement_certificate | trim | expanduser | realpath if entitlement_certificate else '' }}"
__entitlement_key: "{{ entitlement_key | trim | expanduser | realpath if entitlement_key else '' }}"
# What a user's own tasks find if the stage had no work.
entitlement_result: {changed: false, skipped: true}
