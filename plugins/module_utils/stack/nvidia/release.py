"""A release of the GPU Operator, and the images that its ClusterServiceVersion names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ...cluster.operators import GPU_OPERATOR, is_release_of, succeeded, version_of
from ...kube.kinds import Object
from ...kube.objects import dig
from ...kube.version import numbers_of
from .driver_rules import LAST_BRANCH, NVIDIA_REPOSITORY, default_branch, version_numbers


def image_parts(reference: str) -> Object:
    """Splits an image into the repository, image and version of the operator's resources. Empty for no image."""
    path, _, digest = reference.partition("@")
    repository, _, name = path.rpartition("/")
    image, _, tag = name.partition(":")
    return {"repository": repository, "image": image, "version": digest or tag} if reference else {}


@dataclass(frozen=True)
class Release:
    version: str
    images: Mapping[str, str]  # by their variables in the operator's environment

    @classmethod
    def installed(cls, csvs: Iterable[Object]) -> Release:
        """Empty unless OLM v0 has installed one. During an upgrade the release that works counts."""
        own = sorted((csv for csv in csvs if is_release_of(csv, GPU_OPERATOR)), key=succeeded)
        if not own:
            return cls("", {})
        deployments = dig(own[-1], "spec", "install", "spec", "deployments", default=())
        containers = [c for d in deployments for c in dig(d, "spec", "template", "spec", "containers", default=())]
        return cls(version_of(own[-1]), {e["name"]: e.get("value", "") for c in containers for e in c.get("env", ())})

    @classmethod
    def predicted(cls, version: str) -> Release:
        """For a plan: a catalog does not tell the digests of a release that is not installed."""
        names = ("DRIVER_IMAGE", f"DRIVER_IMAGE-{LAST_BRANCH['volta']}", "GDRCOPY_IMAGE")
        paths = ("driver", "driver", "cloud-native/gdrdrv")
        images = {name: f"{NVIDIA_REPOSITORY}/{path}@sha256:<{name} of {version}>" for name, path in zip(names, paths)}
        return cls(version, images)

    @property
    def rolls_each_class(self) -> bool:
        """From 26.7 an NVIDIADriver has its own upgrade policy, and takes over a ClusterPolicy's nodes one by one."""
        return numbers_of(self.version) >= (26, 7)

    def _drivers(self) -> dict[int, Object]:
        named = {name.removeprefix("DRIVER_IMAGE-"): image for name, image in self.images.items()}
        by_branch = {int(branch): image_parts(image) for branch, image in named.items() if branch.isdigit()}
        default = self.default("DRIVER")
        return {**by_branch, default_branch(self.version): default} if default else by_branch

    def default(self, part: str) -> Object:
        return image_parts(self.images.get(f"{part.upper()}_IMAGE", ""))

    def driver(self, max_branch: int) -> Object:
        """The default driver or, if that exceeds the branch limit, the newest one within it. Empty if there is none."""
        if not max_branch or default_branch(self.version) <= max_branch:
            return self.default("DRIVER")
        drivers = self._drivers()
        return drivers.get(max((branch for branch in drivers if branch <= max_branch), default=0), {})

    def branch_of(self, version: str) -> int:
        """The branch of a version or a digest, or of the default driver if `version` is empty. 0 is unknown."""
        if not version:
            return default_branch(self.version)
        by_digest = {image["version"]: branch for branch, image in self._drivers().items()}
        return by_digest.get(version) or next(iter(version_numbers(version)), 0)
