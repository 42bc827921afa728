"""The names and addresses of the imaginary site. They exist only inside a sandbox's network namespace."""

ZONE = "example.com"
CLUSTER_DOMAIN = "ocp4.example.com"
SUBNET = "192.0.2.0/24"
BRIDGE = "site0"

GATEWAY = "192.0.2.1"
SERVICES = "192.0.2.2"  # DNS, DHCP and the image mirror
API = "192.0.2.5"

EXISTING_NODES = {
    "control-0": "192.0.2.10",
    "control-1": "192.0.2.11",
    "control-2": "192.0.2.12",
    "compute-0": "192.0.2.20",
    "compute-1": "192.0.2.21",
    "compute-2": "192.0.2.22",
}
# New nodes take addresses from .31 to .199.
DYNAMIC_RANGE = ("192.0.2.200", "192.0.2.240")
