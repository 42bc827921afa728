"""Builds the disk that the guests of `make test-deep` boot: a small Debian, from this machine's package sources.

It needs no root and installs nothing on this machine but ssh: the packages set themselves up in a chroot, in
namespaces without a network.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from lab import paths
from lab.errors import LabError
from lab.install import system_packages

SOURCES = paths.CHECKOUT / "lab/guests"
FOLDER = paths.STATE / "tools" / "guest"
DISK = FOLDER / "debian.qcow2"
SSH_KEY = FOLDER / "ssh-key"
IGNITION_VALIDATE = FOLDER / "ignition-validate"

BASE = ["?essential", "apt", "fakeroot", "mawk", "usr-is-merged"]
PACKAGES = [
    *("busybox", "grub-efi-amd64-bin", "grub2-common", "initramfs-tools", "linux-image-amd64", "lz4"),
    *("dbus", "iproute2", "openssh-server", "python3", "python3-apt", "systemd-sysv", "udev"),
    *("apparmor", "libvirt-clients", "libvirt-daemon-system", "ovmf", "qemu-system-x86"),
    *("containerd", "ignition"),
    *("dosfstools", "e2fsprogs", "fdisk", "mtools"),
]
# In the guest's package source but not installed, so that passthrough_host has something to install.
ON_OFFER = "qemu-utils"


def _run(*command: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise LabError(f"{command[0]} failed while building the guests' disk:\n{(done.stdout + done.stderr)[-4000:]}")
    return done.stdout


def _download(packages: list[str], folder: Path) -> None:
    """With all that they depend on, as for a machine that has nothing."""
    (folder / "partial").mkdir(parents=True, exist_ok=True)
    _apt("install", "--download-only", "--no-install-recommends", f"-oDir::Cache::archives={folder}", *packages)


def _apt(*arguments: str) -> None:
    own_state = [f"-oDir::State::lists={FOLDER}/build/lists", "-oDir::State::status=/dev/null"]
    no_cache = ["-oDir::Cache::pkgcache=", "-oDir::Cache::srcpkgcache=", "-oDebug::NoLocking=1"]
    # The machine's hooks look after its own package cache.
    hooks = FOLDER / "build/apt.conf"
    hooks.write_text("#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n")
    _run("apt-get", "-qq", "-c", hooks, "-oAPT::Sandbox::User=root", *own_state, *no_cache, *arguments)


def _unpack_base(root: Path) -> None:
    """Just enough to run dpkg."""
    for name in ("bin", "lib", "lib64", "sbin"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    for package in (root / "build/base").glob("*.deb"):
        unpack = 'dpkg-deb --fsys-tarfile "$1" | tar -x --keep-directory-symlink --no-same-owner'
        _run("sh", "-c", unpack, "sh", package, cwd=root)


def _build() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    root = FOLDER / "build/root"
    (FOLDER / "build/lists/partial").mkdir(parents=True)
    _apt("update")
    _download(BASE, root / "build/base")
    shutil.copytree(root / "build/base", root / "build/all", copy_function=os.link)
    _download([*BASE, *PACKAGES, ON_OFFER], root / "build/all")
    for package in (root / "build/base").glob("*.deb"):
        (root / "build/all" / package.name).unlink()
    (root / "srv/packages").mkdir(parents=True)
    next((root / "build/all").glob(f"{ON_OFFER}_*.deb")).rename(root / f"srv/packages/{ON_OFFER}.deb")
    _unpack_base(root)

    shutil.copytree(SOURCES / "overlay", root, dirs_exist_ok=True)
    shutil.copy(SOURCES / "build.sh", root / "build")
    shutil.copy(paths.kubernetes_bin("1.34") / "kubelet", root / "usr/local/sbin")
    _run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", SSH_KEY)
    shutil.copy(f"{SSH_KEY}.pub", root / "build")
    namespaces = ["--user", "--map-root-user", "--mount", "--net", "--ipc", "--uts", "--pid", "--kill-child"]
    _run("unshare", *namespaces, "sh", "build/build.sh", "enter", cwd=root)

    _run("qemu-img", "convert", "-f", "raw", "-O", "qcow2", root / "build/disk.raw", DISK)
    shutil.copy(root / "usr/bin/ignition-validate", IGNITION_VALIDATE)
    shutil.rmtree(FOLDER / "build")


def _recipe() -> str:
    files = [Path(__file__), SOURCES / "build.sh", *sorted((SOURCES / "overlay").rglob("*"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files if file.is_file())).hexdigest()


def install() -> None:
    stamp, recipe = FOLDER / "installed", _recipe()
    if stamp.exists() and stamp.read_text() == recipe:
        return
    if not Path("/etc/debian_version").exists() or os.uname().machine != "x86_64":
        raise LabError("The guests of `make test-deep` are built from Debian's packages, on Debian for x86_64.")
    if not shutil.which("ssh"):
        system_packages.install_also("openssh-client")
    print("Building the guests' disk in .lab/ from Debian's packages", flush=True)
    _build()
    stamp.write_text(recipe)


if __name__ == "__main__":
    try:
        install()
    except (LabError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
