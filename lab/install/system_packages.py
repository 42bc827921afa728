"""Installs the distribution's packages. Runs before the virtual environment exists, so it needs no library."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from lab import paths
from lab.errors import LabError

# None of these starts a service.
INSTALLED = [
    "bind9-dnsutils",
    "bind9-utils",
    "busybox",
    "dnsmasq-base",
    "gcc",  # with libc6-dev, libxml2-dev and python3-dev, builds oVirt's SDK
    "golang-github-vmware-govmomi-dev",  # with golang-go, builds the lab's vCenter
    "golang-go",
    "iproute2",
    "kea-common",
    "libc6-dev",
    "libvirt-clients",
    "libvirt-daemon",
    "libxml2-dev",
    "ovmf",
    "python3-dev",
    "python3-venv",
    "qemu-system-x86",
    "qemu-utils",
    "util-linux",
]
# These would start themselves, so they are only unpacked. Each maps to the program it brings.
UNPACKED = {
    "bind9": "named",
    "isc-dhcp-server": "dhcpd",
    "kea-dhcp4-server": "kea-dhcp4",
    "prometheus": "prometheus",
}
DNF_PACKAGES = (
    "bind bind-utils busybox dhcp-server dnsmasq edk2-ovmf iproute kea libvirt-client libvirt-daemon "
    "libvirt-daemon-driver-qemu qemu-img qemu-kvm util-linux gcc libxml2-devel python3-devel golang-github-prometheus"
)
PROGRAMS = ["busybox", "dig", "dnsmasq", "ip", "libvirtd", "nsenter", "qemu-img", "unshare", "virsh"]


def _missing(packages: list[str]) -> list[str]:
    listing = subprocess.run(
        ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *packages],
        capture_output=True,
        text=True,
    ).stdout.splitlines()
    return [package for package in packages if f"{package} installed" not in listing]


def _apt_as_root(*arguments: str) -> None:
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    subprocess.run([*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", *arguments], check=True)


def _dependencies_of(package: str) -> list[str]:
    listing = subprocess.run(["apt-cache", "depends", package], capture_output=True, text=True, check=True).stdout
    return [line.split()[1] for line in listing.splitlines() if line.startswith("  Depends: ")]


def _libraries_of(package: str) -> list[str]:
    # The libjs packages serve only web pages.
    return [name for name in _dependencies_of(package) if name.startswith("lib") and not name.startswith("libjs")]


def _unpack(packages: list[str]) -> None:
    # After Debian 12, promtool has a package of its own.
    if "prometheus" in packages and "promtool" in _dependencies_of("prometheus"):
        packages = [*packages, "promtool"]
    paths.UNPACKED.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as downloads:
        os.chmod(downloads, 0o777)  # apt downloads as its own user
        subprocess.run(["apt-get", "-qq", "download", *packages], cwd=downloads, check=True)
        for archive in Path(downloads).glob("*.deb"):
            subprocess.run(["dpkg", "-x", archive, paths.UNPACKED], check=True)


def _install_with_apt() -> None:
    to_install = _missing(INSTALLED)
    to_unpack = [name for name, program in UNPACKED.items() if not any(paths.UNPACKED.glob(f"usr/*bin/{program}"))]
    if to_install:
        print(f"Installing system packages (none starts a service): {' '.join(to_install)}", flush=True)
    if to_unpack:
        print(f"Unpacking into .lab/, and installing the libraries they need: {' '.join(to_unpack)}", flush=True)
    if not to_install and not to_unpack:
        return
    # A user without sudo can still unpack, from the package lists that the machine has.
    if to_install or os.geteuid() == 0:
        _apt_as_root("update")
    libraries = sorted({library for package in to_unpack for library in _libraries_of(package)})
    to_install += _missing(libraries) if libraries else []
    if to_install:
        _apt_as_root("install", "-y", "--no-install-recommends", *to_install)
    if to_unpack:
        _unpack(to_unpack)


def install_also(package: str) -> None:
    print(f"Installing the system package {package}, which starts no service", flush=True)
    _apt_as_root("update")
    _apt_as_root("install", "-y", "--no-install-recommends", package)


def install() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        raise LabError("The lab needs Python 3.11 or later. Name one: make PYTHON=python3.11 demo")
    if shutil.which("apt-get"):
        _install_with_apt()
        return
    absent = [name for name in [*PROGRAMS, *UNPACKED.values()] if not shutil.which(name, path=paths.search_path())]
    if absent:
        raise LabError(
            f"The lab needs {', '.join(absent)}. On RHEL (with EPEL) or Fedora, where the lab is untested, run:\n"
            f"  sudo dnf install {DNF_PACKAGES}"
        )


if __name__ == "__main__":
    try:
        install()
    except (LabError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
