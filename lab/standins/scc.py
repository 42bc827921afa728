"""The admission of security context constraints, as a webhook. No scenario runs it; the tests about it do.

It also gives each namespace its UID range, and from 4.11 the Pod Security level that its service accounts need. As in
the real one, both come a moment late, and a level that someone else has set is left alone.
"""

from __future__ import annotations

import base64
import contextlib
import json

from lab import crds, scc
from lab.api import Object, manifest, path_of
from lab.errors import LabError
from lab.sandbox import wait_until
from lab.standins import https
from lab.standins.base import StandIn, labels_of, name_of

PORT, GROUP, ROLE_PREFIX = 5444, "security.openshift.io", "system:openshift:scc:"
ENFORCE, SYNCER = "pod-security.kubernetes.io/enforce", "pod-security-admission-label-synchronization-controller"
LEVELS = {"restricted-v2": "restricted", "nonroot-v2": "restricted", "restricted": "baseline", "anyuid": "baseline"}
FIRST_UID, UIDS = 1_000_000_000, 10_000


def _service_account(namespace: str, name: str) -> Object:
    groups = ["system:serviceaccounts", f"system:serviceaccounts:{namespace}", "system:authenticated"]
    return {"username": f"system:serviceaccount:{namespace}:{name}", "groups": groups}


class Scc(StandIn):
    kinds = ("Namespace", "RoleBinding", "SecurityContextConstraints")

    def prepare(self) -> None:
        self._numbers: dict[str, int] = {}
        crds.install(self.api, [crds.crd_for("SecurityContextConstraints")])
        constraints = scc.default_constraints(self.settings.release.minor)
        for constraint in constraints:
            use = {"apiGroups": [GROUP], "resources": ["securitycontextconstraints"], "verbs": ["use"]}
            rules = [{**use, "resourceNames": [name_of(constraint)]}]
            self.api.ensure(constraint)
            self.api.ensure(manifest("ClusterRole", ROLE_PREFIX + name_of(constraint), rules=rules))
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": f"{ROLE_PREFIX}restricted-v2"}
        everyone = [{"kind": "Group", "name": "system:authenticated"}]
        self.api.ensure(manifest("ClusterRoleBinding", role["name"], roleRef=role, subjects=everyone))
        wait_until(lambda: len(self.view.all("SecurityContextConstraints")) >= len(constraints), "the constraints")
        identity = self.cluster.authority.issue("scc-admission", hosts=["127.0.0.1"])
        https.serve(PORT, lambda _address: identity, lambda _url: (404, "not found"), self._review)
        authority = base64.b64encode(self.cluster.authority.certificate.read_bytes()).decode()
        webhook = {
            "name": f"constraints.{GROUP}",
            "clientConfig": {"url": f"https://127.0.0.1:{PORT}/", "caBundle": authority},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }
        self.api.ensure(manifest("MutatingWebhookConfiguration", "scc", webhooks=[webhook]))

    def reconcile(self) -> None:
        for namespace in self.view.all("Namespace"):
            if scc.UID_RANGE not in namespace["metadata"].get("annotations", {}):
                number = self._numbers.setdefault(name_of(namespace), len(self._numbers))
                allocated = {scc.UID_RANGE: f"{FIRST_UID + number * UIDS}/{UIDS}", scc.MCS: f"s0:c{number + 1},c0"}
                self.update(namespace, {"metadata": {"annotations": allocated}})
            elif self._is_synchronized(namespace) and labels_of(namespace).get(ENFORCE) != self._level(namespace):
                change = {"metadata": {"labels": {ENFORCE: self._level(namespace)}}}
                self.api.request("PATCH", path_of("Namespace", name_of(namespace)), change, fieldManager=SYNCER)

    def _is_synchronized(self, namespace: Object) -> bool:
        writers = [w["manager"] for w in namespace["metadata"].get("managedFields", []) if ENFORCE in json.dumps(w)]
        is_platform = scc.is_exempt(namespace) or name_of(namespace).startswith(("openshift-", "kube-"))
        return self.settings.release.minor >= (4, 11) and not is_platform and set(writers) <= {SYNCER}

    def _level(self, namespace: Object) -> str:
        roles = [binding["roleRef"]["name"] for binding in self.view.all("RoleBinding", name_of(namespace))]
        levels = {LEVELS.get(r.removeprefix(ROLE_PREFIX), "privileged") for r in roles if r.startswith(ROLE_PREFIX)}
        return next((level for level in ("privileged", "baseline") if level in levels), "restricted")

    def _may_use(self, constraint: Object, user: Object, namespace: str) -> bool:
        if user["username"] in (constraint.get("users") or []) or {*user["groups"]} & {*constraint.get("groups", [])}:
            return True
        use = {"group": GROUP, "resource": "securitycontextconstraints", "verb": "use", "name": name_of(constraint)}
        spec = {
            "user": user["username"],
            "groups": user["groups"],
            "resourceAttributes": use | {"namespace": namespace},
        }
        review = self.api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
        return bool(review["status"]["allowed"])

    def _admitted(self, request: Object) -> Object:
        pod, name, requester = request["object"], request["namespace"], request["userInfo"]
        # The lab's controllers all run as its administrator; the real ones each have a service account.
        if pod["metadata"].get("ownerReferences"):
            requester = _service_account("kube-system", "daemon-set-controller")
        users = (_service_account(name, pod["spec"]["serviceAccountName"]), requester)
        with contextlib.suppress(LabError):
            wait_until(lambda: scc.UID_RANGE in str(self.view.get("Namespace", name)), "the UID range", 10)
        return scc.admit(
            pod,
            self.view.get("Namespace", name) or manifest("Namespace", name),
            self.view.all("SecurityContextConstraints"),
            lambda constraint: any(self._may_use(constraint, user, name) for user in users),
            self.settings.release.minor,
        )

    def _review(self, body: bytes) -> https.Answer:
        review = json.loads(body)
        request = review.pop("request")
        response: Object
        try:
            pod = self._admitted(request)
        except scc.Refusal as refusal:
            response = {"allowed": False, "status": {"code": 403, "message": str(refusal)}}
        else:
            patch = [{"op": "replace", "path": f"/{part}", "value": pod[part]} for part in ("metadata", "spec")]
            encoded = base64.b64encode(json.dumps(patch).encode()).decode()
            response = {"allowed": True, "patchType": "JSONPatch", "patch": encoded}
        return 200, json.dumps({**review, "response": {"uid": request["uid"], **response}})
