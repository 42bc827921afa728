"""What an install may leave in a cluster, for comparing before and after."""

from lab.standins.base import name_of

KINDS = (
    *("Namespace", "CustomResourceDefinition", "Subscription", "ClusterServiceVersion", "OperatorGroup", "InstallPlan"),
    *("ConfigMap", "Secret", "ServiceAccount", "RoleBinding", "DaemonSet", "Pod", "RuntimeClass", "ResourceQuota"),
    *("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "MachineConfigPool", "MachineConfig"),
    *("PrometheusRule", "ServiceMonitor"),
)


def objects_in(cluster):
    return {
        f"{kind} {item['metadata'].get('namespace', '')}/{name_of(item)}".replace(" /", " ")
        for kind in KINDS
        for item in cluster.api.list(kind)
        if not name_of(item).startswith("rendered-")
    }


def node_marks(cluster):
    """Less the notes of the Machine Config Operator and of Kubernetes."""
    return {
        name_of(node): {
            "labels": node["metadata"]["labels"],
            "annotations": sorted(
                key
                for key in node["metadata"].get("annotations", {})
                if not key.startswith(("machineconfiguration.", "node.alpha.", "lab/"))
            ),
            "taints": node["spec"].get("taints", []),
            "is_cordoned": node["spec"].get("unschedulable", False),
        }
        for node in cluster.api.list("Node")
    }
