"""Reading a CustomResourceDefinition."""

from __future__ import annotations

from .kinds import Kind, Object


def kind_of(crd: Object, version: str) -> Kind:
    spec = crd["spec"]
    return Kind(
        f"{spec['group']}/{version}", spec["names"]["kind"], spec["names"]["plural"], spec["scope"] != "Cluster"
    )


def served_versions(crd: Object) -> dict[str, Object]:
    """By name, the storage version first."""
    served = [version for version in crd["spec"]["versions"] if version["served"]]
    return {version["name"]: version for version in sorted(served, key=lambda version: not version["storage"])}
