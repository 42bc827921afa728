"""Credentials with less than an administrator's rights."""

import base64
import json
import secrets
import time

import yaml
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from lab import paths
from lab.api import manifest
from lab.sandbox import wait_until


def token_with(cluster, rules):
    """The token of a new service account that has these RBAC rules."""
    name = f"limited-{secrets.token_hex(3)}"
    cluster.api.create(manifest("ServiceAccount", name, "default"))
    cluster.api.create(manifest("ClusterRole", name, rules=rules))
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name}
    subject = {"kind": "ServiceAccount", "name": name, "namespace": "default"}
    cluster.api.create(manifest("ClusterRoleBinding", name, roleRef=role, subjects=[subject]))
    for rule in rules[:1]:
        wait_for_right(cluster, "default", name, rule)
    return cluster.token("default", name)


def apply_rbac(cluster, name):
    for item in yaml.safe_load_all((paths.CHECKOUT / f"rbac/{name}.yml").read_text()):
        cluster.api.ensure(item)


def wait_for_right(cluster, namespace, account, rule):
    """The API server learns of a new binding a moment after it has stored it."""
    asked = {"group": rule["apiGroups"][0], "resource": rule["resources"][0], "verb": rule["verbs"][0]}
    review = {"spec": {"user": f"system:serviceaccount:{namespace}:{account}", "resourceAttributes": asked}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    wait_until(lambda: cluster.api.request("POST", path, review)["status"]["allowed"], f"the rights of {account}")


def _encoded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def expired_token(cluster):
    """A real token, signed again with the cluster's key as if it had been issued two hours ago."""
    header, payload, _signature = token_with(cluster, []).split(".")
    claims = json.loads(base64.urlsafe_b64decode(payload + "=="))
    issued = int(time.time()) - 7200
    signed = f"{header}.{_encoded(json.dumps(claims | {'iat': issued, 'nbf': issued, 'exp': issued + 3600}).encode())}"
    key = serialization.load_pem_private_key((cluster.folder / "tokens.key").read_bytes(), None)
    halves = utils.decode_dss_signature(key.sign(signed.encode(), ec.ECDSA(hashes.SHA256())))
    return f"{signed}.{_encoded(b''.join(half.to_bytes(32, 'big') for half in halves))}"
