#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _settings_check
short_description: (private) Refuse a stage's settings that no node could make right
version_added: 0.2.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes.info
  - gpufleet.openshift.catalogue
description:
  - The playbook C(stack) calls it before it installs NFD, which shows the nodes. It checks only what it is given.
options:
  operators:
    description: The installs, as for M(gpufleet.openshift.olm_operator). The vendor's GPU operator comes last.
    type: list
    elements: dict
    default: []
    suboptions:
      package: {description: The package., type: str, required: true}
      namespace: {description: The namespace of a new install., type: str}
      source: {description: The catalog., type: str}
      channel: {description: The channel., type: str}
      version: {description: The version., type: str}
      approval: {description: The approval of its InstallPlans., type: str}
      repair_crds: {description: Whether the run may repair a stale CRD., type: bool, default: false}
  wait_timeout: {description: Seconds to wait for a catalog that restarts., type: int, default: 900}
  nvidia:
    description: The settings for M(gpufleet.openshift._nvidia_config).
    type: dict
    suboptions:
      allocation: {description: V(dra) or V(device-plugin)., type: str}
      spec: {description: Of the ClusterPolicy., type: dict}
      gpu_cluster: {description: Of the GPUCluster., type: dict}
      driver:
        description: The driver of nodes without a class.
        type: dict
        default: {}
        suboptions:
          version: &text {description: As for that module., type: str}
          repository: *text
          image: *text
          kernel_module_type: *text
          max_branch: *text
      driver_classes:
        description: The driver classes.
        type: list
        elements: dict
        default: []
        suboptions:
          name: {description: Its name., type: str, required: true}
          models: {description: Its cards., type: list, elements: str, required: true}
          spec: {description: Of its NVIDIADriver., type: dict, default: {}}
          version: *text
          repository: *text
          image: *text
          kernel_module_type: *text
          max_branch: *text
  amd:
    description: The settings for M(gpufleet.openshift._amd_config).
    type: dict
    suboptions:
      allocation: {description: V(dra) or V(device-plugin)., type: str}
      spec: {description: Of the DeviceConfig., type: dict}
  tenancy:
    description: The settings for M(gpufleet.openshift._gpu_tenancy_guard).
    type: dict
    suboptions:
      admission: *text
      exempt_namespaces: &names {description: Names of namespaces., type: list, elements: str}
      default_quota: {description: As for that module., type: raw}
      quotas:
        description: The quotas.
        type: list
        elements: dict
        suboptions:
          namespaces: *names
          selector: *text
          gpus: {description: As for that module., type: raw, required: true}
  certificate: {description: An entitlement's file., type: str}
  key: {description: The file with its key., type: str}
  content: {description: An entitlement as text., type: str}
  from_cluster: {description: Whether to take the cluster's own entitlement., type: bool, default: false}
  warn_days: {description: As for M(gpufleet.openshift.entitlement_info)., type: int, default: 30}
"""

from ..module_utils.gpu.catalogue import CATALOGUE_OPTION
from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.entitlement.sources import PASTED_KEYS, SOURCE_OPTIONS
from ..module_utils.stack.nvidia.policy import DRIVER_ARGUMENTS
from ..module_utils.stack.settings_check import check_settings


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    text, names = {"type": "str"}, {"type": "list", "elements": "str"}
    install = {
        "package": {**text, "required": True},
        **dict.fromkeys(("namespace", "source", "channel", "version", "approval"), text),
        "repair_crds": {"type": "bool", "default": False},
    }
    amd = {"allocation": text, "spec": {"type": "dict"}}
    drivers = {key: DRIVER_ARGUMENTS[key] for key in ("driver", "driver_classes")}
    quota = {"namespaces": names, "selector": text, "gpus": {"type": "raw", "required": True}}
    tenancy = {
        "admission": text,
        "exempt_namespaces": names,
        "default_quota": {"type": "raw"},
        "quotas": {"type": "list", "elements": "dict", "options": quota},
    }
    module = module_type(
        {
            "operators": {"type": "list", "elements": "dict", "default": [], "options": install},
            "wait_timeout": {"type": "int", "default": 900},
            "nvidia": {"type": "dict", "options": {**amd, **drivers, "gpu_cluster": {"type": "dict"}}},
            "amd": {"type": "dict", "options": amd},
            "tenancy": {"type": "dict", "options": tenancy},
            "catalogue": CATALOGUE_OPTION,
            **SOURCE_OPTIONS,
        },
        PASTED_KEYS,
    )
    module.run_on_cluster(lambda cluster: check_settings(cluster, module.params))


if __name__ == "__main__":
    main()
