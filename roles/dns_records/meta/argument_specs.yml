---
argument_specs:
  main:
    short_description: Give the nodes their address and PTR records
    description:
      - Nodes with the same settings share one edit and one reload. An empty value stands for the default.
    options:
      dns_records_provider:
        description:
          - V(bind), V(dnsmasq), V(nsupdate), V(freeipa) or V(external).
          - "Scope: node."
        type: str
        default: bind
      dns_records_host:
        description:
          - The inventory host that has the files of BIND or dnsmasq.
          - With the other providers, the host that talks to the server; by default the controller.
          - "Scope: node."
        type: str
      dns_records_become:
        description:
          - Whether files are edited with privilege escalation.
          - "Scope: node."
        type: raw
        default: true
      dns_records_state:
        description:
          - V(present) or V(absent).
          - "Scope: node."
        type: str
        default: present
      dns_records_reverse:
        description:
          - Whether the PTR is managed too.
          - "Scope: node."
        type: raw
        default: true
      dns_records_replace:
        description:
          - Whether a node's name may move to a new address, and a stale PTR at that address be overwritten.
          - "Scope: node."
        type: raw
        default: false
      dns_records_edit_generated:
        description:
          - Whether a file that says that it is generated is edited anyway.
          - "Scope: node."
        type: raw
        default: false
      dns_records_config:
        description:
          - The server's configuration; by default C(/etc/named.conf) or C(/etc/dnsmasq.conf).
          - "Scope: node."
        type: str
      dns_records_zones:
        description:
          - The C(path) and C(origin) of each zone file, in place of finding them through the configuration.
          - "Scope: node."
        type: raw
      dns_records_view:
        description:
          - The BIND view to edit.
          - "Scope: node."
        type: str
      dns_records_rndc_command:
        description:
          - The program and arguments that control BIND, as a list.
          - "Scope: node."
        type: raw
        default: [rndc]
      dns_records_service:
        description:
          - The systemd unit of dnsmasq.
          - "Scope: node."
        type: str
        default: dnsmasq
      dns_records_restart_command:
        description:
          - The program and arguments that restart dnsmasq, as a list, if it is not a systemd unit.
          - "Scope: node."
        type: raw
      dns_records_server:
        description:
          - The DNS server to ask and, with V(nsupdate), to update.
          - The default is where BIND or dnsmasq listens, the FreeIPA host, or for V(external) the system's resolver.
          - "Scope: node."
        type: str
      dns_records_port:
        description:
          - Its port.
          - "Scope: node."
        type: raw
      dns_records_source_address:
        description:
          - The address to ask from, where that selects the view.
          - "Scope: node."
        type: str
      dns_records_timeout:
        description:
          - Seconds to wait for the right answers.
          - "Scope: node."
        type: raw
        default: 30
      dns_records_ttl:
        description:
          - The TTL of records made by V(nsupdate) or V(freeipa). In files, a record has that of its peers.
          - "Scope: node."
        type: raw
        default: 3600
      dns_records_key_name:
        description:
          - The name of the TSIG key.
          - "Scope: node."
        type: str
      dns_records_key_secret:
        description:
          - Its secret, in base64.
          - "Scope: node."
        type: str
        no_log: true
      dns_records_key_algorithm:
        description:
          - Its algorithm.
          - "Scope: node."
        type: str
        default: hmac-sha256
      dns_records_ipa_host:
        description:
          - The FreeIPA server.
          - "Scope: node."
        type: str
      dns_records_ipa_user:
        description:
          - A FreeIPA user who may change DNS records.
          - "Scope: node."
        type: str
        default: admin
      dns_records_ipa_password:
        description:
          - That user's password.
          - "Scope: node."
        type: str
        no_log: true
      dns_records_ipa_validate_certs:
        description:
          - Whether FreeIPA's certificate is verified.
          - "Scope: node."
        type: raw
        default: true
