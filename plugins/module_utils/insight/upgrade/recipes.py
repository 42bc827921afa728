"""Whether the recipes of the cluster's cards allow the versions that a hop ends on."""

from __future__ import annotations

from collections.abc import Mapping

from ...cluster.operators import OPERATOR_OF_VENDOR
from ...kube.kinds import NODE
from ...stack.recipes.accelerators import accelerator_of
from ...stack.recipes.library import Library
from ...stack.recipes.recipe import OPERATOR_CONSTRAINTS
from ...stack.recipes.resolve import resolve
from ...stack.recipes.versions import Range
from .checklist import BLOCKED, Checklist
from .operators import VendorOperator
from .route import Hop, has_patch
from .snapshot import Snapshot
from .support import KUBERNETES_MINOR_OFFSET


def _any_patch_of(major: int, minor: int) -> Range:
    return Range.parse(f">= {major}.{minor}, < {major}.{minor + 1}")


def check_recipes(
    snapshot: Snapshot, hop: Hop, library: Library, operators: Mapping[str, VendorOperator], checklist: Checklist
) -> None:
    nodes = map(snapshot.gpus, snapshot.all(NODE))
    kinds = {(accelerator_of(gpus.card) if gpus.card else "", gpus.vendor) for gpus in nodes if gpus.vendor}
    major, minor = hop.minor
    for accelerator, vendor in sorted(kinds):
        after = {"openshift": Range.parse(hop.version) if has_patch(hop.version) else _any_patch_of(major, minor)}
        if hop.is_known:
            after["kubernetes"] = _any_patch_of(1, minor + KUBERNETES_MINOR_OFFSET)
        if operator := operators.get(OPERATOR_OF_VENDOR.get(vendor, "")):
            after[OPERATOR_CONSTRAINTS[vendor]] = Range.parse(operator.version)
        recipe = resolve(library, accelerator or None, None)
        for name, allowed in recipe.ranges.items():
            if name in after and not after[name] & allowed:
                files = " and ".join(recipe.files_of(name))
                evidence = f"it wants {name} {allowed}, and on {hop.version} that would be {after[name]}"
                remedy = f"Meet the constraint {name} of {files}, or change it."
                checklist.add(BLOCKED, "recipe-constraint", f"Recipe {files}", evidence.replace("== ", ""), remedy)
