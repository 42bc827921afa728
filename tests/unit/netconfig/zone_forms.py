"""Zone files in the forms that people keep. Each form is its files by name, the main one first."""

SOA = "@ IN SOA ns1.example.com. admin.example.com. ( 41 3H 1H 1W 1H )\n"
TOP = f"$TTL 3600\n{SOA}  IN NS ns1.example.com.\n"
NS = "ns1 IN A 192.0.2.2\n"
PEER = "compute-0.ocp4 IN A 192.0.2.20\n"


def with_soa(soa):
    return {"db": f"$TTL 1D\n{soa}\n  IN NS ns1\n{NS}{PEER}"}


FORWARD = {
    "counter serial": {"db": TOP + NS + PEER},
    "old date serial": with_soa("@ IN SOA ns1 admin (\n 2019070700 ; serial\n 3H ; refresh\n 30M\n 2W\n 1W )"),
    "epoch serial, one line": with_soa("@ IN SOA ns1 admin (1389205102 3600 600 86400 60)"),
    "no parentheses": with_soa("example.com. 900 IN SOA ns1.example.com. admin.example.com. 12 900 300 604800 900"),
    "contact in the parentheses": with_soa("@ IN SOA ns1.example.com. (\n 2admin.example.com.\n 6\n 1h 1h 1w 1h )"),
    "misleading serial comments": with_soa(
        "; 99 ; serial number\n@ IN SOA ns1 admin (\n 3 ; Serial\n 7200 ; after the serial\n 900 604800 60 )"
    ),
    "soa in an include": {"db": f"$INCLUDE common\n{PEER}", "common": TOP + NS},
    "ends under another origin": {"db": f"{TOP}{NS}$ORIGIN apps.ocp4.example.com.\n* IN A 192.0.2.5\n"},
    "only peers under another origin": {
        "db": f"$TTL 1h\n{SOA} IN NS ns.example.net.\n$ORIGIN apps.ocp4\nconsole IN A 192.0.2.5\n"
    },
    "origin is the root": {
        "db": "$ORIGIN .\n$TTL 600\nexample.com IN SOA ns1.example.com. admin.example.com. 5 1h 1h 1w 1h\n"
        "\t\tNS ns1.example.com.\nns1.example.com A 192.0.2.2\ncompute-0.ocp4.example.com A 192.0.2.20\n"
    },
    "include with an origin": {
        "db": f"{TOP}$INCLUDE nodes ocp4 ; the cluster\n{NS}",
        "nodes": "compute-0 A 192.0.2.20\n$ORIGIN apps\n* A 192.0.2.5\n",
    },
    "include that borrows the owner": {"db": f'{TOP}{NS}{PEER}$INCLUDE "more"\n', "more": '  TXT "of compute-0"\n'},
    "generate": {
        "db": f"{TOP}{NS}$GENERATE 100-120/2 dyn-${{-99,3,d}} 60 IN A 192.0.2.$\n$GENERATE 1-3 w$ CNAME ns1\n"
    },
    "blank owners": {"db": f'{TOP}{NS}{PEER}\tIN TXT "rack 4"\n; its key\n\n\tIN AAAA 2001:db8::20\nwww CNAME ns1\n'},
    "blank owner after a directive": {"db": f'{TOP}{NS}{PEER}$ORIGIN lab\n$TTL 5\n  TXT "still compute-0"\n'},
    "absolute owners": {"db": f"{TOP}ns1.example.com. IN A 192.0.2.2\ncompute-0.ocp4.example.com. IN A 192.0.2.20\n"},
    "wildcards": {"db": f"{TOP}{NS}* A 192.0.2.5\n*.ocp4 A 192.0.2.5\n*.apps.ocp4.example.com. A 192.0.2.5\n"},
    "ttl and class in any order": {
        "db": f"{TOP}{NS}a 300 IN A 192.0.2.7\nb IN 1h30m A 192.0.2.8\nc a 192.0.2.9\n"
        "Compute-0.OCP4 in 2W a 192.0.2.20\n_etcd._tcp 86400 IN SRV 0 10 2380 a\n"
    },
    "no $TTL": {"db": f"{SOA}  NS ns1\n{NS}{PEER}"},
    "ttl of the record before": {
        "db": f"@ 900 SOA ns1 admin 1 1h 1h 1w 1h\n NS ns1\n{NS}compute-0.ocp4 60 A 192.0.2.20\n"
        ' 70 TXT "x"\nz TXT "y"\n'
    },
    "several names on one address": {"db": f"{TOP}{NS}api.ocp4 A 192.0.2.5\napi-int.ocp4 A 192.0.2.5\n{PEER}"},
    "closing comment without a newline": {"db": f"$TTL 1h\n{SOA} NS ns.example.net.\n;\n;EOF"},
    "no final newline": {"db": TOP + NS + PEER.rstrip()},
    "last comment without a newline": {"db": f"$TTL 1h\n{SOA} NS ns.example.net. ; theirs"},
    "crlf": {"db": (TOP + NS + PEER).replace("\n", "\r\n")},
    "crlf without a final one": {"db": (TOP + NS + PEER).replace("\n", "\r\n").rstrip()},
    "comments as deletion keys": {"db": f"{TOP}{NS}compute-0.ocp4 IN A 192.0.2.20 ; ocp4-compute-0-key\n"},
    "syntax in texts": {
        "db": f'{TOP}{NS}t TXT v=1\\;k=rsa\nu TXT "a ; ( \\" b" ( "c"\n "d" ) ; ) "\nv\\.w\\065 TXT x\n{PEER}'
    },
    "record over several lines": {"db": f"{TOP}{NS}compute-0.ocp4 ( IN ; class\n A\n 192.0.2.20 )\n"},
    "generic data": {"db": f"{TOP}{NS}compute-0.ocp4 CLASS1 TYPE1 \\# 4 C0000214\nodd TYPE65280 \\# 1 00\n"},
    "stray SOA outside the zone": {"db": f"$TTL 1h\nnet. SOA a. b. 9 1h 1h 1w 1h\n{TOP}{NS}{PEER}"},
    "latin-1 comment": {"db": f"; gepflegt von J\xfcrgen \x85\xa0\xff\n{TOP}{NS}{PEER}"},
    "another tool's block": {"db": f"{TOP}{NS}; BEGIN ANSIBLE MANAGED BLOCK\n{PEER}; END ANSIBLE MANAGED BLOCK\n"},
}

# Each with its origin, the address to add and the name that its PTR must get.
REVERSE = {
    "last octet": ("2.0.192.in-addr.arpa", "192.0.2.31", "31", "20 IN PTR compute-0.ocp4.example.com.\n"),
    "full name": (
        "2.0.192.in-addr.arpa",
        "192.0.2.31",
        "31",
        "5.2.0.192.in-addr.arpa. IN PTR api.ocp4.example.com.\n5.2.0.192.in-addr.arpa. IN PTR api-int.example.com.\n",
    ),
    "empty": ("2.0.192.in-addr.arpa", "192.0.2.31", "31", ""),
    "generate": ("2.0.192.in-addr.arpa", "192.0.2.31", "31", "$GENERATE 100-199 $ PTR dyn-$.example.com.\n"),
    "slash 16": ("0.192.in-addr.arpa", "192.0.2.31", "31.2", "20.2 PTR a.example.com.\n$ORIGIN 9\n1 PTR b.example.\n"),
    "slash 8": ("10.in-addr.arpa", "10.1.2.31", "31.2.1", "1.0.0 PTR a.example.com.\n"),
    "prefix label": ("0/25.2.0.192.in-addr.arpa", "192.0.2.31", "31", "20 PTR a.example.com.\n"),
    "range label": ("1-128.2.0.192.in-addr.arpa", "192.0.2.31", "31", "20 PTR a.example.com.\n"),
    "any label": ("customer.2.0.192.in-addr.arpa", "192.0.2.31", "31", "20 PTR a.example.com.\n"),
    "alias within the zone": ("2.0.192.in-addr.arpa", "192.0.2.31", "31.lab", "$GENERATE 1-126 $ CNAME $.lab\n"),
    "nibbles under a relative origin": (
        "8.b.d.0.1.0.0.2.ip6.arpa",
        "2001:db8::31",
        "1.3" + ".0" * 22,
        "$ORIGIN " + "0." * 19 + "0\n0.2.0.0 PTR a.example.com.\n$GENERATE 256-258 ${0,7,n} PTR h$.example.com.\n",
    ),
}

NAMED_CONF = {
    "named.conf": """/* The site's server; a comment with { and " in it */
options { directory "."; listen-on port 5353 { 127.0.0.1; !192.0.2.9; 192.0.2.2; }; };  # another }
acl inside { 192.0.2.0/24; };  // a third
key "k" { algorithm hmac-sha256; secret "c2Vj//8vcmV0"; };
view "inside" IN {
    match-clients { inside; };
    include "inside.conf";
};
view outside { zone "Example.COM." { type primary; file "outside.db"; allow-update { none; }; }; };""",
    "inside.conf": """zone "example.com" IN { type master; file "db"; };
zone "0/25.2.0.192.in-addr.arpa" { type master; file "unrelated-name"; allow-update { key k; }; };
zone "example.net" { type slave; masters { 192.0.2.9; }; file "net.db"; };
""",
}
