"""Keeps a failed Subscription in a ConfigMap while it is made anew, so that a kill in between loses no setting."""

from __future__ import annotations

import json

from ...kube.client import ApiError, Cluster
from ...kube.kinds import CONFIG_MAP, SUBSCRIPTION, Object
from ...kube.objects import MANAGED_BY, annotations_of, labels_of, name_of
from ...kube.own_namespace import OWN_NAMESPACE, ensure_own_namespace

KEY = "subscription.json"


def renewed(subscription: Object) -> Object:
    """The Subscription as it could be created again."""
    metadata = {"labels": labels_of(subscription), "annotations": annotations_of(subscription)}
    namespace = subscription["metadata"]["namespace"]
    return SUBSCRIPTION.new(name_of(subscription), namespace, metadata=metadata, spec=dict(subscription["spec"]))


def _saved_name(package: str) -> str:
    return f"replaced-subscription-{package}"


def _saved(cluster: Cluster, package: str) -> Object | None:
    try:
        return cluster.get(CONFIG_MAP, _saved_name(package), OWN_NAMESPACE)
    except ApiError as error:
        if error.status != 403:
            raise
        return None  # installing and adopting must work without access to that namespace


def save(cluster: Cluster, subscription: Object) -> None:
    package, data = subscription["spec"]["name"], {KEY: json.dumps(renewed(subscription))}
    ensure_own_namespace(cluster)
    saved = CONFIG_MAP.new(_saved_name(package), OWN_NAMESPACE, metadata={"labels": MANAGED_BY}, data=data)
    if not cluster.create_if_absent(CONFIG_MAP, saved):
        cluster.patch(CONFIG_MAP, saved, {"data": data})


def load(cluster: Cluster, package: str) -> Object | None:
    saved = _saved(cluster, package)
    return dict(json.loads(saved["data"][KEY])) if saved else None


def delete(cluster: Cluster, package: str) -> None:
    if saved := _saved(cluster, package):
        cluster.delete(CONFIG_MAP, saved)
