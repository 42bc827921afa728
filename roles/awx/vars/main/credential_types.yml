---
# The injectors are AWX's templates, which Ansible must not fill in.
__awx_credential_types:
  - name: gpufleet TSIG key
    description: For dynamic DNS updates (RFC 2136).
    inputs:
      fields:
        - {id: key_name, type: string, label: Key name}
        - {id: secret, type: string, label: Secret, secret: true, help_text: In base64.}
        - {id: algorithm, type: string, label: Algorithm, default: hmac-sha256}
      required: [key_name, secret]
    injectors:
      extra_vars:
        dns_records_key_name: !unsafe "{{ key_name }}"
        dns_records_key_secret: !unsafe "{{ secret }}"
        dns_records_key_algorithm: !unsafe "{{ algorithm | default('hmac-sha256') }}"

  - name: gpufleet FreeIPA
    description: For DNS records in FreeIPA.
    inputs:
      fields:
        - &username {id: username, type: string, label: User name}
        - &password {id: password, type: string, label: Password, secret: true}
      required: [username, password]
    injectors:
      extra_vars:
        dns_records_ipa_user: !unsafe "{{ username }}"
        dns_records_ipa_password: !unsafe "{{ password }}"

  - name: gpufleet BMC
    description: For the Redfish BMCs of physical nodes.
    inputs:
      fields: [*username, *password]
      required: [username, password]
    injectors:
      extra_vars:
        bare_metal_username: !unsafe "{{ username }}"
        bare_metal_password: !unsafe "{{ password }}"

  - name: gpufleet entitlement
    description: For driver builds where the Driver Toolkit cannot be used.
    inputs:
      fields:
        - {id: pem, type: string, label: Certificate and key, secret: true, multiline: true, help_text: As PEM text.}
      required: [pem]
    injectors:
      extra_vars:
        entitlement_content: !unsafe "{{ pem }}"

  # AWX's own type for oVirt takes the CA only as a path inside the image.
  - name: gpufleet oVirt
    description: For VMs on an oVirt engine.
    inputs:
      fields:
        - {id: url, type: string, label: API URL, help_text: "Such as https://engine.example.com/ovirt-engine/api."}
        - *username
        - *password
        - &ca {id: ca, type: string, label: CA certificate, multiline: true, help_text: As PEM text.}
      required: [url, username, password, ca]
    injectors:
      file:
        template: !unsafe "{{ ca }}"
      extra_vars:
        passthrough_vm_ovirt_auth:
          url: !unsafe "{{ url }}"
          username: !unsafe "{{ username }}"
          password: !unsafe "{{ password }}"
          ca_file: !unsafe "{{ tower.filename }}"

  # A job takes one credential of AWX's own type for OpenShift, and that is for the cluster which the nodes join.
  - name: gpufleet host cluster
    description: For VMs on OpenShift Virtualization.
    inputs:
      fields:
        - {id: host, type: string, label: API URL, help_text: "Such as https://api.virt.example.com:6443."}
        - {id: token, type: string, label: Token, secret: true}
        - *ca
      required: [host, token, ca]
    injectors:
      file:
        template: !unsafe "{{ ca }}"
      extra_vars:
        passthrough_vm_kubevirt_connection:
          host: !unsafe "{{ host }}"
          api_key: !unsafe "{{ token }}"
          ca_cert: !unsafe "{{ tower.filename }}"

  # AWX's own type for vCenter has no CA, and by default turns the check of the certificate off.
  - name: gpufleet vCenter
    description: For VMs on vSphere.
    inputs:
      fields:
        - {id: hostname, type: string, label: Host name, help_text: Such as vcenter.example.com.}
        - *username
        - *password
        - *ca
      required: [hostname, username, password, ca]
    injectors:
      file:
        template: !unsafe "{{ ca }}"
      extra_vars:
        passthrough_vm_vsphere_connection:
          hostname: !unsafe "{{ hostname }}"
          username: !unsafe "{{ username }}"
          password: !unsafe "{{ password }}"
          ca_file: !unsafe "{{ tower.filename }}"
