"""The OpenShift releases that the lab can play."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Release:
    openshift: str
    kubernetes: str
    kubelet: str
    rhcos: str
    ignition_spec: str
    ignition_secret: str
    has_driver_toolkit: bool

    @property
    def kernel(self) -> str:
        return "5.14.0-570.92.1.el9_6.x86_64" if self.minor >= (4, 19) else "4.18.0-305.19.1.el8_4.x86_64"

    @property
    def minor(self) -> tuple[int, int]:
        major, minor, _patch = self.openshift.split(".")
        return int(major), int(minor)


RELEASES = {
    "current": Release("4.21.3", "1.34", "v1.34.3", "9.6.20260217-1", "3.5.0", "worker-user-data-managed", True),
    "legacy": Release("4.8.17", "1.21", "v1.21.1+6438632", "48.84.202110152204-0", "3.2.0", "worker-user-data", False),
}
