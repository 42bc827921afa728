"""DHCP files in the forms that people keep. Each form is its files by name, the main one first.

`HERE` stands for their folder. Nearly all of them know compute-0, with this MAC and address.
"""

MAC, IP = "52:54:00:0a:02:14", "192.0.2.20"

SUBNET = "subnet 192.0.2.0 netmask 255.255.255.0 {\n  option routers 192.0.2.1;\n  range 192.0.2.200 192.0.2.240;\n}\n"
HOST = f"host compute-0 {{\n  hardware ethernet {MAC};\n  fixed-address {IP};\n}}\n"
LINE = f"host compute-0 {{ hardware ethernet {MAC}; fixed-address {IP}; }}"

ISC = {
    "top level": {"conf": f"authoritative;\n{SUBNET}\n{HOST}"},
    "in a pool": {
        "conf": f"""subnet 192.0.2.0 netmask 255.255.255.0 {{
\tpool {{
\t\trange 192.0.2.10 192.0.2.40;
\t\t{LINE}
\t\t# nobody else
\t\tdeny unknown-clients;
\t\tfilename "pxelinux.0";
\t}}
}}
"""
    },
    "classes and option spaces": {
        "conf": f"""option space boot;
option boot.magic code 208 = string;
option arch code 93 = unsigned integer 16;
option routes code 250 = array of {{ ip-address, unsigned integer 8 }};
class "pxe" {{
  match if substring (option vendor-class-identifier, 0, 9) = "PXEClient";
  if option arch = 00:07 {{ filename "shim.efi"; }} elsif option arch = 00:09 {{ filename "b"; }} else {{
    filename "pxelinux.0";
  }}
}}
{SUBNET}{HOST}"""
    },
    "upper case, own name and domain": {
        "conf": f"{SUBNET}host compute-0 {{\n    hardware ethernet {MAC.upper()};\n    fixed-address {IP};\n"
        '    option host-name "compute-0";\n    option domain-name "ocp4.example.com";\n}\n'
    },
    "two subnets": {
        "conf": f"""subnet 192.0.2.0 netmask 255.255.255.0 {{
    host compute-0.ocp4.example.com {{
\toption host-name "compute-0.ocp4.example.com";  # first
        hardware ethernet {MAC};
\tfixed-address {IP};
    }}
}}
subnet 198.51.100.0 netmask 255.255.255.0 {{
    host store {{ hardware ethernet 52:54:00:00:00:09; fixed-address 198.51.100.9; }}
}}
"""
    },
    "groups, includes, failover, events": {
        "conf": """failover peer "two" { primary; address 192.0.2.2; peer address 192.0.2.3; port 647; peer port 647;
  mclt 600; split 128; }
key rndc { algorithm hmac-md5; secret "c2VjcmV0c2VjcmV0"; };
class "vms" { match hardware; }
subclass "vms" 1:52:54:0:0:0:1;
on commit { set who = binary-to-ascii(10, 8, ".", leased-address); log(concat("} ", who)); }
shared-network "floor 1"
{
  subnet 192.0.2.0 netmask 255.255.255.0
  {
    pool { failover peer "two"; range 192.0.2.200 192.0.2.240; }
  }
  subnet 198.51.100.0 netmask 255.255.255.0 { }
}
group "nodes" { group { include "HERE/nodes"; } }
""",
        "nodes": f"host compute-0\n{{\n\thardware ethernet {MAC};\n\tfixed-address {IP};\n}}\n",
    },
    "crlf, tight braces": {
        "conf": f"{SUBNET}host compute-0{{\nhardware ethernet {MAC};\nfixed-address {IP};}}\n".replace("\n", "\r\n")
    },
    "braces in comments and strings": {
        "conf": f'# host gpu-1 {{ fixed-address 192.0.2.31;\noption domain-name "a}};#\\"{{";\n{SUBNET}{HOST}# }}\n'
    },
    "unpadded MAC, several addresses": {
        "conf": f"{SUBNET}HOST compute-0 {{ Hardware Ethernet 52:54:0:A:2:14; fixed-address 198.51.100.9, {IP}; }}\n"
    },
    "all on one line": {"conf": f"subnet 192.0.2.0 netmask 255.255.255.0 {{ group {{ {LINE} }} }}"},
    "last comment without a newline": {"conf": f"{SUBNET}{LINE} # by J\xfcrgen"},
    "labels are names": {"conf": f"use-host-decl-names on;\n{SUBNET}{HOST}"},
    "another tool's block": {"conf": f"{SUBNET}# BEGIN ANSIBLE MANAGED BLOCK\n{HOST}# END ANSIBLE MANAGED BLOCK\n"},
    "no hosts": {"conf": SUBNET},
}

ENTRY = f'{{ "hw-address": "{MAC}", "ip-address": "{IP}", "hostname": "compute-0.ocp4.example.com" }}'


def kea(subnet, outer=""):
    return f"""{{ "Dhcp4": {{{outer}
  "subnet4": [
    {{
      "id": 1,
      "subnet": "192.0.2.0/24",
      "pools": [ {{ "pool": "192.0.2.200 - 192.0.2.240" }} ]{subnet}
    }}
  ]
}} }}
"""


def kea_with(entries, outer=""):
    return {"conf": kea(f',\n      "reservations": [\n{entries}\n      ]', outer)}


KEA = {
    "plain": kea_with(f"        {ENTRY}"),
    "markers, sentinel, trailing commas": kea_with(f"""# BEGIN ANSIBLE MANAGED BLOCK compute-0
        {{
          "hostname": "compute-0.ocp4.example.com",
          "hw-address": "{MAC.upper()}",
          "ip-address": "{IP}",
          "boot-file-name": "agent.efi",
          "option-data": [ {{ "name": "domain-name", "data": "a]}},b" }} ]
        }},
# END ANSIBLE MANAGED BLOCK compute-0
        // new entries go above"""),
    "last entry in another tool's block": kea_with(f"# BEGIN nodes\n        {ENTRY}\n# END nodes"),
    "other identifiers": kea_with(f"""        {ENTRY},
        {{ "client-id": "01:11:22:33:44:55:66", "ip-address": "192.0.2.40" }},
        {{ "duid": "01:02:03:04:05", "ip-address": "192.0.2.41" }},
        {{ "circuit-id": "'port 1'", "hostname": "printer" }}"""),
    "three comment styles": kea_with(f'        /* "x": [ */ {ENTRY} // J\xfcrgen ]\n        # }}, "'),
    "comma on the next line": kea_with(
        f'        {ENTRY}\n      , {{ "duid": "01:02:03", "ip-address": "192.0.2.41" }}'
    ),
    "global": {
        "conf": kea(
            "",
            f'\n  "reservations-global": true, "reservations-in-subnet": false,'
            f'\n  "reservations": [\n    {ENTRY}\n  ],',
        )
    },
    "shared network": {
        "conf": '{"Dhcp4":{"shared-networks":[{"name":"a","subnet4":[{"id":2,"subnet":"198.51.100.0/24"},'
        f'{{"id":1,"subnet":"192.0.2.0/24","reservations":[{ENTRY}]}}]}}]}}}}'
    },
    "included list": {"conf": kea(',\n      "reservations": <?include "HERE/hosts"?>'), "hosts": f"[\n  {ENTRY}\n]\n"},
    "included entries": kea_with('<?include "HERE/hosts"?>') | {"hosts": f"{ENTRY}"},
    "crlf": {"conf": kea_with(f"        {ENTRY}")["conf"].replace("\n", "\r\n")},
    "no hosts, no list": {"conf": kea("")},
    "no hosts, empty list": {"conf": kea(',\n      "reservations": []')},
    "no hosts, only a comment": kea_with("        // none yet"),
    "no hosts, one line": {"conf": '{"Dhcp4": {"subnet4": [{"id": 1, "subnet": "192.0.2.0/24"}]}}'},
}

RANGE = "no-hosts\ndomain=ocp4.example.com\ndhcp-range=192.0.2.200,192.0.2.240,255.255.255.0,12h\n"

DNSMASQ = {
    "MAC, address, name, tag": {
        "conf": "no-hosts\ndhcp-range = tag:ocp4, 192.0.2.0, static, 255.255.255.0\n"
        "dhcp-option = tag:ocp4, option:router, 192.0.2.1\n"
        f"dhcp-host = {MAC}, {IP}, compute-0.ocp4.example.com, set:ocp4\n"
        f"address = /compute-0.ocp4.example.com/{IP}\n"
        "ptr-record = 20.2.0.192.in-addr.arpa, compute-0.ocp4.example.com\n"
    },
    "MAC, name, address, infinite": {"conf": f"{RANGE}dhcp-host={MAC.upper()},compute-0,{IP},infinite  # rack 4\n"},
    "host-record beside a wildcard": {
        "conf": f"{RANGE}address=/ocp4.example.com/192.0.2.5\nhost-record=compute-0.ocp4.example.com,{IP}\n"
        f"dhcp-host={MAC},compute-0,{IP}"
    },
    "IPv6 neighbours": {
        "conf": f"{RANGE}dhcp-range=2001:db8::10,2001:db8::ff,64\ndhcp-host={MAC},{IP},compute-0\n"
        "dhcp-host=id:00:03:00:01:52:54:00:00:00:09,store,[2001:db8::9]\n"
    },
    "hosts files": {
        "conf": f"{RANGE}dhcp-hostsfile=HERE/leases.hosts\naddn-hosts=HERE/names.hosts\n",
        "leases.hosts": f"# J\xfcrgen\n{MAC},{IP},compute-0\n",
        "names.hosts": f"{IP}\tcompute-0.ocp4.example.com compute-0\n",
    },
    "conf-dir": {
        "conf": f"{RANGE}conf-dir=HERE/d,.rpmnew\n",
        "d/nodes.conf": f"dhcp-host={MAC},{IP},compute-0\n",
        "d/nodes.conf.rpmnew": "dhcp-host=52:54:00:0a:02:1f,192.0.2.31,gpu-1\n",
        "d/nodes.conf~": "dhcp-host=52:54:00:0a:02:1f,192.0.2.31,gpu-1\n",
    },
    "crlf, quotes": {
        "conf": f'{RANGE}txt-record=a,"b # c, \\" d"\ndhcp-host={MAC},{IP},"compute-0"\n'.replace("\n", "\r\n")
    },
    "no hosts": {"conf": RANGE},
}

FORMS = {"isc": ISC, "kea": KEA, "dnsmasq": DNSMASQ}
