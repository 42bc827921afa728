"""Where the cluster's cloud controller looks for a node's VM.

OpenShift lays Infrastructure's platformSpec over the ConfigMap that spec.cloudConfig names, which is INI or YAML.
"""

from __future__ import annotations

import configparser
import re
from typing import Any

from ansible.module_utils.common.yaml import yaml_load

from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.kinds import CONFIG_MAP, INFRASTRUCTURE, Object
from ...kube.objects import dig

NAMESPACE = "openshift-config"
ZONE_CATEGORIES = ["openshift-region", "openshift-zone"]


def _from_ini(text: str) -> Object:
    """In the form of the YAML."""
    parser = configparser.ConfigParser(
        strict=False, interpolation=None, allow_no_value=True, inline_comment_prefixes=(";", "#")
    )
    parser.read_string("\n".join(line.strip() for line in text.splitlines()))
    config: Object = {"vcenter": {}}
    for title in parser.sections():
        values: Object = {key: (value or "").strip('"') for key, value in parser[title].items()}
        values["datacenters"] = [name.strip() for name in values.get("datacenters", "").split(",") if name.strip()]
        kind, _, server = title.partition(" ")
        if kind.lower() == "virtualcenter":
            config["vcenter"][server.strip('" ')] = values
        else:
            config[kind.lower()] = values
    return config


def _parsed(text: str) -> Object:
    try:
        return _from_ini(text) if re.search(r"^\s*\[\w+.*\]\s*$", text, re.M) else dict(yaml_load(text) or {})
    except Exception:  # the parsers' messages quote the text, which may hold a password
        raise GpuFleetError(f"The cloud provider's config in {NAMESPACE} is neither INI nor YAML.") from None


def search_of(text: str, spec: Object) -> dict[str, Any]:
    """Holds no credential. A vCenter with no datacenters is searched whole."""
    config = _parsed(text)
    common = config.get("global") or {}
    sections = {**({common["server"]: {}} if common.get("server") else {}), **(config.get("vcenter") or {})}
    vcenters = {
        dig(own, "server") or name: list(dig(own, "datacenters") or common.get("datacenters") or ())
        for name, own in sections.items()
    }
    vcenters |= {each["server"]: list(each.get("datacenters") or ()) for each in spec.get("vcenters") or ()}
    domains = spec.get("failureDomains") or ()
    for domain in domains:
        datacenters = vcenters.setdefault(domain["server"], [])
        if (name := domain["topology"]["datacenter"]) not in datacenters:
            datacenters.append(name)
    categories = [dig(config, "labels", key) for key in ("region", "zone")]
    networks = [dig(spec, "nodeNetworking", side, "network") for side in ("internal", "external")]
    return {
        "vcenters": [{"server": server, "datacenters": names} for server, names in vcenters.items()],
        "tag_categories": ZONE_CATEGORIES if len(domains) > 1 else categories if all(categories) else [],
        "networks": networks if all(networks) else [],
    }


def read_search(cluster: Cluster) -> dict[str, Any]:
    spec = dig(cluster.get(INFRASTRUCTURE, "cluster"), "spec", default={})
    name = dig(spec, "cloudConfig", "name")
    config_map = cluster.get(CONFIG_MAP, name, NAMESPACE) if name else None
    text = dig(config_map, "data", dig(spec, "cloudConfig", "key") or "config", default="")
    return search_of(text, dig(spec, "platformSpec", "vsphere", default={}))
