"""The stages' refusals that need no node, so that `stack` can make them before it installs NFD."""

from __future__ import annotations

import datetime
from collections.abc import Mapping
from typing import Any

from ..gpu.catalogue import Catalogue
from ..gpu.dra import DraGpus
from ..kube.client import Cluster
from ..kube.custom_resources import oldest, plan_change, schema_of
from ..kube.kinds import CLUSTER_POLICY, DEVICE_CONFIG, GPU_CLUSTER
from .amd.dra_driver import allocation_defaults
from .dra import NvidiaSetup
from .entitlement.certificate import check_dates
from .entitlement.sources import given_entitlement
from .nvidia.driver_classes import read_classes
from .nvidia.driver_rules import DriverOptions
from .nvidia.gpu_cluster import check_allocation, refuse_old_drivers, refuse_old_operator
from .nvidia.release import Release
from .olm.operator import Operator
from .olm.options import read_install_options
from .tenancy.request import namespace_names, read_admission, read_limits, read_quotas

_LIKE_THE_ROLES = {"source_namespace": "", "allow_upgrade": False, "backup_dir": ""}


def check_nvidia(cluster: Cluster, own: Mapping[str, Any], version: str, catalogue: Catalogue) -> None:
    """`version` is the operator's that runs or would be installed."""
    driver, classes = DriverOptions.read(own["driver"]), read_classes(own["driver_classes"] or (), catalogue)
    setup, release = NvidiaSetup.read(cluster), Release.predicted(version)
    check_allocation(cluster, setup, own)
    if setup.will_have_gpu_cluster(own["allocation"]) and not setup.gpu_cluster:
        refuse_old_operator(release)
        # With classes, only the nodes tell which drivers are used.
        refuse_old_drivers({} if classes else {"every node": release.branch_of(driver.version)})
    for kind, settings in ((CLUSTER_POLICY, own["spec"]), (GPU_CLUSTER, own["gpu_cluster"])):
        if settings:
            plan_change(kind, schema_of(cluster, kind, check_mode=True), None, kind.new("new"), settings)


def check_amd(cluster: Cluster, own: Mapping[str, Any], version: str) -> None:
    schema, live = schema_of(cluster, DEVICE_CONFIG, check_mode=True), oldest(cluster.items(DEVICE_CONFIG))
    change = plan_change(DEVICE_CONFIG, schema, live, DEVICE_CONFIG.new("new"), own["spec"] or {})
    allocation_defaults(cluster, change, {**own, "operator_version": version}, DraGpus.of(cluster))


def _check_tenancy(own: Mapping[str, Any]) -> None:
    read_admission(own["admission"])
    namespace_names(own["exempt_namespaces"])
    read_quotas(own["quotas"] or ())
    read_limits("default_quota", own["default_quota"])


def check_settings(cluster: Cluster, params: Mapping[str, Any]) -> dict[str, Any]:
    """It reports no change and no warning, since no node may turn out to need these stages."""
    version = ""
    for install in params["operators"]:
        options = read_install_options({**install, **_LIKE_THE_ROLES, "wait_timeout": params["wait_timeout"]})
        version = Operator(cluster, options, check_mode=True).ensure("present")["version"] or ""
    if params["nvidia"]:
        check_nvidia(cluster, params["nvidia"], version, Catalogue(params["catalogue"]))
    if params["amd"]:
        check_amd(cluster, params["amd"], version)
    if params["tenancy"]:
        _check_tenancy(params["tenancy"])
    if entitlement := given_entitlement(cluster, params):
        check_dates(entitlement, datetime.datetime.now(datetime.timezone.utc), params["warn_days"])
    return {}
