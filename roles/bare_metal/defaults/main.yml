---
bare_metal_bmc: ""
bare_metal_username: ""
bare_metal_password: ""
bare_metal_validate_certs: true
bare_metal_ca_path: ""
bare_metal_delegate: localhost
bare_metal_serial: ""

bare_metal_iso: ""
bare_metal_iso_username: ""
bare_metal_iso_password: ""
bare_metal_boot_device: Cd
bare_metal_install: []
bare_metal_power_timeout: 300
