"""Errors whose cause is known. They only name what the chain has found: an error that is not here is still quoted.

The first that matches counts, so a cause stands before the errors that follow from it. A pattern must not match
anything that has another cause, or else its `unless` tells the two apart.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...kube.log_errors import ERROR, HINT, PLAIN, Line, errors_in
from .rule import SUSPECTED, Rule, log_rule

_PULL = r"^(ImagePullBackOff|ErrImagePull|Failed to pull image)"
_PULL_REMEDY = "Check the image's name, the pull secret, the proxy and, on a disconnected cluster, the mirror."
NO_CONNECTION = (
    r"x509|\btls\b|proxyconnect|\sproxy\b|dial tcp|pinging|time(d )?out"
    r"|no such host|resolve host|connection re|curl error"
)
_REFUSED = r"unauthorized|authentication|forbidden|access .*denied|\b40[13]\b"
TAG_REMEDY = (
    "See `oc -n openshift describe imagestream driver-toolkit`, which shows a failed import. If the node runs another "
    "release than the cluster, finish its update."
)
# A fallback that has come this far has worked.
_BUILT = r"Compiling NVIDIA driver|(?<!Un)Loading NVIDIA driver kernel modules"
# A program that prints this many ordinary lines before its next error has got over the earlier one.
WENT_ON = 20
MIG_STRATEGY_MISMATCH = log_rule(
    "mig-strategy-mismatch",
    r"more than one MIG device type present|must be configured with the same migEnabled value",
    "The strategy single needs one profile on all of a node's cards. Set the ClusterPolicy's mig.strategy to "
    "mixed, or choose such a layout.",
    is_final=True,
)
RULES = (
    log_rule(
        "pod-out-of-memory",
        r"^OOMKilled: ",
        "Raise that container's memory limit: an operator's in its Subscription's spec.config.resources, an operand's "
        "in its operator's resource. If it fills that too, it leaks. If it has no limit, the node is short of memory.",
        is_final=True,
    ),
    log_rule(
        "pod-not-admitted",
        r"unable to validate against any security context constraint|violates PodSecurity",
        "Let its service account use the security context constraint that its operator ships, or restore that "
        "constraint: see `oc get scc`, and the namespace's pod-security labels.",
        is_final=True,
    ),
    log_rule(
        "image-name-invalid",
        r"^InvalidImageName.*\"(/|[^\"]*/:)",
        "Set that part's repository, image and version together.",
        is_final=True,
    ),
    log_rule(
        "image-name-invalid",
        r"^InvalidImageName",
        "Find what has set that name. Read on with COMMAND.",
        certainty=SUSPECTED,
        is_final=True,
    ),
    log_rule(
        "no-driver-image-for-okd",
        rf"{_PULL}.*nvcr\.io/nvidia/driver:\S+-(scos|centos|fcos|fedora)[0-9]",
        "NVIDIA publishes no driver image for OKD. Build your own, and name it by its digest.",
        unless=rf"{NO_CONNECTION}|no space left",
        is_final=True,
    ),
    # A mirror that lacks the image says the same, and the next one may answer later.
    log_rule("image-not-pulled", rf"{_PULL}(?!.*Mirrors also).*manifest unknown", _PULL_REMEDY, is_final=True),
    log_rule("image-not-pulled", rf"{_PULL}.*({NO_CONNECTION}|{_REFUSED}|unknown|not found)", _PULL_REMEDY),
    log_rule("image-not-pulled", _PULL, "The pod's events say why. Read on with COMMAND.", certainty=SUSPECTED),
    log_rule(
        "module-unsigned",
        r"Key was rejected by service|not signed by a key that is trusted|Required key not available"
        r"|unsigned module loading is restricted",
        "Turn Secure Boot off for that machine, or use signed modules. The advice about nouveau in the log misleads.",
        is_final=True,
    ),
    log_rule(
        "mmio-window-too-small",
        r"PCI I/O region assigned to your NVIDIA device is invalid|BAR[0-9] is 0M @ 0x0",
        "The firmware gave the card no address range. Give a VM UEFI and a 64-bit MMIO window larger than all its "
        "cards' BARs, as site.yml does for its own. On a server, turn on Above 4G Decoding.",
        is_final=True,
    ),
    log_rule(
        "card-needs-legacy-driver",
        r"supported through the NVIDIA \S+ Legacy drivers",
        "Pin a driver of that branch for these cards, with nvidia_operator_driver_classes.",
        is_final=True,
    ),
    log_rule(
        "wrong-kernel-module-type",
        r"not supported by open\b|does not include the required GPU|requires use of the NVIDIA open kernel modules",
        "These cards need the other type of kernel module. Set kernelModuleType for them, in a driver class's `spec`.",
        is_final=True,
    ),
    log_rule(
        "card-not-supported",
        r"installed in this system is not supported by the",
        "This driver refuses the device. A vGPU needs NVIDIA's vGPU guest driver, and a whole card needs a branch that "
        "lists it: see `oc debug node/NODE -- chroot /host lspci -nnk -d 10de:`.",
        is_final=True,
    ),
    log_rule(
        "card-held-by-another-driver",
        r"GPU \S+ is already bound to \w+|Nouveau kernel driver is currently in use|Failed to unload nouveau",
        "Keep that driver off the card, with a MachineConfig that blacklists it or takes its binding away, and reboot.",
        is_final=True,
    ),
    log_rule(
        "driver-toolkit-tag-missing",
        r"imagetag missing, using entitlement-based fallback",
        TAG_REMEDY,
        unless=_BUILT,
    ),
    log_rule(
        "driver-toolkit-broken",
        r"broken driver toolkit (image )?detected",
        "The Driver Toolkit has another kernel than the node. Finish the node's update; if it runs the release's own "
        "kernel, update to the next patch release of OpenShift.",
        unless=_BUILT,
    ),
    log_rule(
        "entitlement-refused",
        r"Status code: 403 for https://cdn\.\S+/repomd\.xml",
        "The node's entitlement is missing, expired or revoked. Give a valid one, or repair the Driver Toolkit.",
        unless=rf"from proxy|{_BUILT}",
    ),
    log_rule(
        "entitlement-lacks-repository",
        # Every release on a later RHEL has a Driver Toolkit, so there the fault is that it was not used.
        r"Unable to find a match: kernel-headers-\S+\.el8",
        "The repositories that the build reaches lack this kernel's packages. Use the Driver Toolkit, which needs "
        "none. Or else check that they are those of the node's release, and that the entitlement includes them.",
        unless=rf"{NO_CONNECTION}|No matching repo|download metadata|not registered|no enabled repo|\.rt\d",
    ),
    log_rule(
        "driver-drain-blocked",
        r"cannot delete (Pods|DaemonSet)|Cannot evict pod as it would violate",
        "The driver cannot be replaced while these pods run. Move them off the node, or let the drain take them, with "
        "the driver's upgradePolicy or its manager's DRAIN_ variables.",
    ),
    log_rule(
        "driver-in-use",
        r"Could not unload NVIDIA driver kernel modules|Module (nvidia\w*|amdgpu) is in use"
        r"|failed to unload driver: (resource temporarily unavailable|device or resource busy)",
        "Something still holds the old driver. Drain and reboot the node.",
    ),
    log_rule(
        "runtime-handler-missing",
        r"failed to find runtime handler \W*nvidia|no runtime for \W*nvidia\S* is configured",
        "CRI-O lacks the handler of the pod's RuntimeClass, which the container toolkit adds. Read the toolkit's log, "
        "and see `oc debug node/NODE -- chroot /host crio status config`.",
        is_final=True,
    ),
    MIG_STRATEGY_MISMATCH,
    log_rule(
        "mig-without-instances",
        r"has no MIG devices",
        "The card is in MIG mode with no instances. Set gpu_sharing_mode to mig with a profile, or to none.",
    ),
    log_rule(
        "fabric-manager-missing",
        r"system not yet initialized",
        "An HGX board needs Fabric Manager, of the driver's version. In a VM, pass its NVSwitches through too.",
        unless=r"Starting NVIDIA fabric manager|nv-fabricmanager|nvidia\.com/cc\.mode\S*=(on|devtools|ppcie)",
    ),
    log_rule(
        "card-lost",
        r"GPU is lost|fallen off the bus|Xid\W+(\(.*\): )?79\b",
        "Cordon the node, and reset or replace the card.",
        # The driver says this of a card that never answered it, as when it is powered down or badly passed through.
        unless=r"not responding to commands",
    ),
    log_rule(
        "card-not-initialized",
        r"RmInitAdapter failed|probe failed: No devices were found",
        "The driver is loaded and cannot start the card. The kernel says why: "
        "`oc debug node/NODE -- chroot /host dmesg | grep NVRM`.",
        certainty=SUSPECTED,
    ),
    log_rule(
        "runtime-hook-fails",
        r"error executing hook\W+\S*nvidia-container-runtime-hook\W*(\(exit code: \d+\))?$",
        "NVIDIA's hook failed and gave no reason: read the container toolkit's log. On OpenShift 4.18.22 and 4.18.23 "
        "crun causes this; update, or use runc on the GPU nodes.",
    ),
)
# What a part says while an earlier one is not there yet.
_CONSEQUENCE = re.compile(
    r"(runtime handler|no runtime for) \W*nvidia|RuntimeClass \S+ not found|unresolvable CDI devices management"
    r"|LIBRARY_NOT_FOUND|DRIVER_NOT_LOADED|could not load NVML|libnvidia-ml\.so\S* ?(cannot open|library|not found)"
    r"|driver (is )?not (yet )?(loaded|ready)|module (is )?not loaded|communicate with the NVIDIA driver"
    r"|nvidia-smi\W+(executable file |command )?(not found|no such file)|failed to locate (libnvidia-ml|nvidia-smi)"
    r"|Incompatible (strategy|platform) detected|amdgpu driver unavailable|-ready\W+No such file"
    r"|No vGPU devices found, retrying",
    re.IGNORECASE,
)
# What the validator says of any check that fails.
_CHECK_FAILED = re.compile(
    r"failed to validate the driver|command failed, retrying after|error running command: exit status"
    r"|gave up waiting on pod|error validating (cuda|plugin) workload|resources are not (yet )?discovered"
    r"|error validating \w+ installation: exit status",
    re.IGNORECASE,
)


def _has_gone_on(lines: Sequence[Line], at: int) -> bool:
    last_error = max((own for own, line in enumerate(lines) if line.weight == ERROR), default=0)
    return lines[at].weight == ERROR and sum(line.weight == PLAIN for line in lines[at:last_error]) > WENT_ON


def recognise(lines: Sequence[Line], around: Sequence[str] = ()) -> tuple[Rule | None, list[str]]:
    """The known error among these lines, and the last lines that show it. `around` can only speak against one."""
    for known in RULES:
        matching = [at for at, line in enumerate(lines) if known.pattern and known.pattern.search(line.text)]
        if not matching or _has_gone_on(lines, matching[-1]):
            continue
        if not (known.unless and any(map(known.unless.search, (*(line.text for line in lines), *around)))):
            return known, [lines[at].text for at in matching[-2:]]
    return None, []


def is_consequence(lines: Sequence[Line]) -> bool:
    """Whether the last complaints say only that an earlier part is missing."""
    known, matching = recognise(lines)
    last = [line for line in lines if line.weight >= HINT][-4:]
    if any(map(_CONSEQUENCE.search, matching if known else (line.text for line in last))):
        return True
    own = [line for line in last if not _CHECK_FAILED.search(line.text)]
    return not known and own != last and not errors_in(own)
