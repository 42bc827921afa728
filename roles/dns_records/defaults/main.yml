---
dns_records_provider: bind
dns_records_host: ""
dns_records_become: true
dns_records_state: present
dns_records_reverse: true
dns_records_replace: false
dns_records_edit_generated: false

# Empty: /etc/named.conf or /etc/dnsmasq.conf.
dns_records_config: ""
dns_records_zones: []
dns_records_view: ""
dns_records_rndc_command: [rndc]
dns_records_service: ""
dns_records_restart_command: []

dns_records_server: ""
dns_records_port: ""
dns_records_source_address: ""
dns_records_timeout: 30

dns_records_ttl: 3600
dns_records_key_name: ""
dns_records_key_secret: ""
dns_records_key_algorithm: hmac-sha256
dns_records_ipa_host: ""
dns_records_ipa_user: admin
dns_records_ipa_password: ""
dns_records_ipa_validate_certs: true
