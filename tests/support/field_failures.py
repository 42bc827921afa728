"""Forty failures reported from the field, by number, and what catches each.

A case is a fault of lab/field_faults.py, the rule that must find it, and words of its evidence. Caught by neither:
2, 3 and 39 (a dynamic zone, the zone of a PTR, a UEFI VM's removal) and 10 (an old boot image), which the run avoids;
4 (an IPv6 reservation that never matches) and 9 (a BMC that boots the wrong drive), which show only as `node-absent`.
"""

BY_PLAN = {5: "the host's NIC", 6: "IOMMU", 8: "console"}

BY_DIAGNOSIS = {
    1: [("localhost", "node-calls-itself-localhost", "localhost.localdomain")],
    7: [("BAR", "mmio-window-too-small", "I/O region")],
    11: [("second request", "serving-csr-pending", "csr-planted")],
    12: [("proxy", "node-image-fails-behind-proxy", "node-joiner-x")],
    13: [("spent budget", "drain-blocked", "openshift-storage/osd-0")],
    14: [("two budgets", "drain-blocked", "openshift-storage/osd-1")],
    15: [
        ("two pools", "node-in-two-pools", "gpu and infra"),
        ("pool without worker", "pool-lacks-worker-configs", "gpu"),
    ],
    16: [("expired entitlement", "entitlement-expired", "expired on"), ("403", "entitlement-refused", "403")],
    17: [("no headers", "entitlement-lacks-repository", "kernel-headers")],
    18: [
        ("no toolkit tag", "driver-toolkit-tag-missing", "no tag 9.6"),
        ("broken toolkit", "driver-toolkit-broken", "fallback"),
    ],
    19: [("old CRD", "stale-crd", "nodefeaturediscoveries")],
    20: [("second group", "operator-groups", "second"), ("orphan", "orphaned-csv", "nfd.4.20.0")],
    21: [("device in the label", "nfd-label-unusable", "pci-10de_2237")],
    22: [("old OS label", "nfd-stale", "418.94")],
    23: [("Argo", "argo-out-of-sync", "nfd-instance")],
    24: [("taint", "taint-not-tolerated", "nvidia.com/gpu.product")],
    25: [("Secure Boot", "module-unsigned", "not signed")],
    26: [("version alone", "driver-image-incomplete", "no defaults"), ("image name", "image-name-invalid", "/:580")],
    27: [("OKD", "no-driver-image-for-okd", "scos4.17")],
    28: [("crun", "runtime-hook-fails", "hook")],
    29: [
        ("RDMA", "rdma-without-nic", "Mellanox"),
        ("V100", "driver-does-not-fit", "V100"),
        ("legacy card", "card-needs-legacy-driver", "580.xx"),
    ],
    30: [("MIG", "mig-without-instances", "no MIG devices")],
    31: [("HGX", "fabric-manager-missing", "not yet initialized")],
    32: [("blacklist", "amd-blacklist-conflict", "driver.blacklist")],
    33: [("AMD build", "amd-build-failed", "6.2.2")],
    34: [("notebook", "gpu-without-request", "team/notebook")],
    35: [
        ("refused by the toolkit", "guard-stops-pod", "team/job"),
        ("wrong mix", "guard-settings-mixed-up", "volume-mounts"),
    ],
    36: [("automatic", "unattended-driver-upgrades", "gpu-operator-certified")],
    37: [("upgrade", "driver-upgrade-stuck", "upgrade-required"), ("modules in use", "driver-in-use", "in use")],
    38: [
        ("bad card", "card-unhealthy", "1 of 2"),
        ("Xid", "card-lost", "79"),
        ("rejected", "gpu-pods-rejected", "team/job"),
    ],
    40: [("host stuck", "bare-metal-host-stuck", "powering off")],
}

OTHER_FAULTS = [
    ("class without image", "driver-not-reconciled", "empty image path"),
    ("no class", "no-driver-selects-node", "no driver pod"),
    ("first request", "client-csr-pending", "csr-planted"),
    ("never booted", "node-absent", "gpu-9"),
    ("switched off", "node-not-ready", "KubeletNotReady"),
    ("cloud provider", "cloud-provider-uninitialized", "uninitialized"),
    ("degraded", "node-degraded", "on-disk"),
    ("cordoned", "node-cordoned", "cordoned"),
    ("no catalog", "operator-not-installed", "no operators found"),
    ("reconcile", "policy-not-reconciled", "VERSION_ID"),
    ("no policy", "operator-not-configured", "ClusterPolicy"),
    ("second policy", "rival-policy", "second"),
    ("no NFD", "nfd-absent", "no label"),
    ("no card", "card-absent", "compute-1"),
    ("opted out", "node-opts-out", "operands=false"),
    ("no mirror", "image-not-pulled", "sha256:ab"),
    ("new error", "operand-not-ready", "nobody has seen"),
    ("no plugin", "no-gpu-allocatable", "no GPU"),
]
