---
# Numbers and booleans are raw so that a survey may leave them empty.
argument_specs:
  main:
    short_description: Boot each physical GPU node from an ISO, or say that someone else must
    description: See the README of the role bare_metal.
    options: &options
      bare_metal_bmc:
        description:
          - The BMC's name or address, with its HTTPS port if that is not 443.
          - "Scope: node."
        type: str
      bare_metal_username:
        description:
          - An account on the BMC that may control power and virtual media.
          - "Scope: node."
        type: str
      bare_metal_password:
        description:
          - Its password.
          - "Scope: node."
        type: str
        no_log: true
      bare_metal_validate_certs:
        description:
          - Whether the BMC's certificate is checked.
          - "Scope: node."
        type: raw
        default: true
      bare_metal_ca_path:
        description:
          - The CA of that certificate, as a file on bare_metal_delegate.
          - "Scope: node."
        type: str
      bare_metal_delegate:
        description:
          - The inventory host that can reach the BMC.
          - "Scope: node."
        type: str
        default: localhost
      bare_metal_serial:
        description:
          - The serial number or service tag that the machine must have, besides its MAC.
          - "Scope: node."
        type: str
      bare_metal_iso:
        description:
          - The URL from which the BMC fetches the ISO.
          - "Scope: node."
        type: str
      bare_metal_iso_username:
        description:
          - The user name for that URL.
          - "Scope: node."
        type: str
      bare_metal_iso_password:
        description:
          - The password for that URL.
          - "Scope: node."
        type: str
        no_log: true
      bare_metal_boot_device:
        description:
          - The BMC's name for the virtual CD as a boot target, such as Cd or UsbCd.
          - "Scope: node."
        type: str
        default: Cd
      bare_metal_install:
        description:
          - Consent to overwrite the disks of these servers, and to switch them off first. A Node is never installed.
          - Inventory names or Node names, as a list or with commas between them. A host's value must name that host.
          - "Scope: node."
        type: raw
        default: []
      bare_metal_power_timeout:
        description:
          - Roughly the seconds that the power may take to change. A shutdown is forced after them.
          - "Scope: node."
        type: raw
        default: 300
  preflight:
    short_description: Check that the machines can be booted, and change nothing
    description: See the README of the role bare_metal.
    options: *options
